package schedule

import (
	"cmp"
	"maps"
	"slices"

	"github.com/portdrift/portdrift/internal/object"
	"github.com/portdrift/portdrift/internal/port"
)

// Queue tracks which unbound pods have no node left where their ports are free. For the others it
// remembers one node that fits, so that a change on any other node costs nothing.
type Queue struct {
	store  *object.Store
	groups map[groupKey]*Group
	// pinned and loose index the groups by their only node, or else by their ports.
	pinned map[string][]*Group
	loose  map[port.Key][]*Group
	// unsettled groups have gained or lost pods since the last Settle.
	unsettled map[*Group]struct{}
}

// Group is the waiting pods of one workload that want the same thing.
type Group struct {
	// Request is that of the oldest pod.
	Request *Request
	key     groupKey
	pods    map[string]*object.Pod
	fit     string
}

type groupKey struct {
	workload       object.Ref
	revision, node string
}

// Size is the number of waiting pods.
func (g *Group) Size() int { return len(g.pods) }

// NewQueue returns an empty queue over the store's nodes and pods.
func NewQueue(store *object.Store) *Queue {
	return &Queue{
		store: store, groups: map[groupKey]*Group{}, unsettled: map[*Group]struct{}{},
		pinned: map[string][]*Group{}, loose: map[port.Key][]*Group{},
	}
}

func waits(pod *object.Pod) bool {
	return pod != nil && pod.Node == "" && len(pod.Claims) > 0 && !pod.Finished() && !pod.Terminating() &&
		(pod.Stuck == nil || pod.Stuck.Cause != object.Gated)
}

// Replace notes that a pod has changed. Either side may be nil.
func (q *Queue) Replace(old, current *object.Pod) {
	if waits(old) {
		delete(q.touch(old).pods, old.Name)
	}
	if waits(current) {
		q.touch(current).pods[current.Name] = current
	}
}

func (q *Queue) touch(pod *object.Pod) *Group {
	key := groupKey{pod.Group(), pod.Revision, NewRequest(q.store, pod).Pinned()}
	group := q.groups[key]
	if group == nil {
		group = &Group{key: key, pods: map[string]*object.Pod{}}
		q.groups[key] = group
	}
	q.unsettled[group] = struct{}{}
	return group
}

// Settle brings the queue up to date, given the nodes whose object or pods have changed. It calls
// affected for each node on which Blocked may now give another answer.
func (q *Queue) Settle(changed map[string]struct{}, affected func(node string)) {
	everywhere := false
	flag := func(group *Group) {
		if group.key.node != "" {
			affected(group.key.node)
		} else {
			everywhere = true
		}
	}
	for group := range q.unsettled {
		wasBlocked := group.Request != nil && group.fit == ""
		q.rebuild(group)
		if wasBlocked || group.Size() > 0 && group.fit == "" {
			flag(group)
		}
	}
	clear(q.unsettled)
	lists := slices.Collect(maps.Values(q.loose))
	for name := range changed {
		for _, groups := range append(lists, q.pinned[name]) {
			for _, group := range groups {
				if q.recheck(group, name) {
					flag(group)
				}
			}
		}
	}
	if everywhere {
		for node := range q.store.Nodes() {
			affected(node.Name)
		}
	}
}

func (q *Queue) rebuild(group *Group) {
	if group.Request != nil {
		q.index(group, func(groups []*Group) []*Group {
			return slices.DeleteFunc(groups, func(g *Group) bool { return g == group })
		})
	}
	if group.Size() == 0 {
		delete(q.groups, group.key)
		return
	}
	group.Request = NewRequest(q.store, slices.MinFunc(slices.Collect(maps.Values(group.pods)), object.OldestFirst))
	q.index(group, func(groups []*Group) []*Group {
		at, found := slices.BinarySearchFunc(groups, group, func(a, b *Group) int {
			return object.OldestFirst(a.Request.Pod, b.Request.Pod)
		})
		if found {
			return groups
		}
		return slices.Insert(groups, at, group)
	})
	group.fit = q.search(group)
}

// index edits each list in which the group belongs.
func (q *Queue) index(group *Group, edit func([]*Group) []*Group) {
	if node := group.key.node; node != "" {
		if q.pinned[node] = edit(q.pinned[node]); len(q.pinned[node]) == 0 {
			delete(q.pinned, node)
		}
		return
	}
	for _, claim := range group.Request.Pod.Claims {
		if q.loose[claim.Key] = edit(q.loose[claim.Key]); len(q.loose[claim.Key]) == 0 {
			delete(q.loose, claim.Key)
		}
	}
}

// recheck reports whether a change on one node has blocked or freed the group.
func (q *Queue) recheck(group *Group, name string) bool {
	switch group.fit {
	case name:
		group.fit = q.search(group)
		return group.fit == ""
	case "":
		if q.fits(group, name) {
			group.fit = name
			return true
		}
	}
	return false
}

func (q *Queue) fits(group *Group, name string) bool {
	node := q.store.Node(name)
	return node != nil && group.Request.Fits(node)
}

func (q *Queue) search(group *Group) string {
	if known := cmp.Or(group.key.node, group.fit); q.fits(group, known) {
		return known
	}
	if group.key.node == "" {
		for node := range q.store.Nodes() {
			if group.Request.Fits(node) {
				return node.Name
			}
		}
	}
	return ""
}

// Blocked returns the groups that want the port, could otherwise use the node, and fit nowhere. It
// returns those pinned to the node and then the oldest, up to the limit.
func (q *Queue) Blocked(node *object.Node, key port.Key, limit int) []*Group {
	var blocked []*Group
	for _, groups := range [][]*Group{q.pinned[node.Name], q.loose[key]} {
		for _, group := range groups {
			if len(blocked) == limit {
				return blocked
			}
			wants := slices.ContainsFunc(group.Request.Pod.Claims, func(c port.Claim) bool { return c.Key == key })
			if group.fit == "" && wants && group.Request.Exclusion(node).None() {
				blocked = append(blocked, group)
			}
		}
	}
	return blocked
}
