package schedule

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"unique"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
)

// Queue tracks which unbound pods have no node left where their ports are free. For the others it
// remembers one node that fits, so that a change on any other node costs nothing.
type Queue struct {
	store *object.Store
	// version is the store's at the last Settle.
	version string
	groups  map[groupKey]*Group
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
	wish           wish
}

// wish is all that decides where a pod fits. An operator's pods can differ in it within one revision.
type wish unique.Handle[string]

func wishOf(pod *object.Pod) wish {
	// These types hold nothing that JSON cannot express.
	text, _ := json.Marshal(struct {
		Claims    []port.Claim
		Placement *object.Placement
		Priority  int32
	}{pod.Claims, pod.Placement, pod.Priority})
	return wish(unique.Make(string(text)))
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
	key := groupKey{pod.Group(), pod.Revision, NewRequest(q.store, pod).Pinned(), wishOf(pod)}
	group := q.groups[key]
	if group == nil {
		group = &Group{key: key, pods: map[string]*object.Pod{}}
		q.groups[key] = group
	}
	q.unsettled[group] = struct{}{}
	return group
}

// settling is one Settle. The store stands still meanwhile, so equal wishes share their work.
type settling struct {
	*Queue
	found map[search]string
	// flagged has a request for each wish of which Blocked may now say something else.
	flagged map[wish]*Request
}

// search is a look at every node. A nominated pod is in the way of its equals, and not in its own.
type search struct {
	wish      wish
	nominated *object.Pod
}

// Settle brings the queue up to date, given the nodes whose object or pods have changed. It calls
// affected for each node on which Blocked may now give another answer.
func (q *Queue) Settle(changed map[string]struct{}, affected func(node string)) {
	s := settling{Queue: q, found: map[search]string{}, flagged: map[wish]*Request{}}
	if q.version != q.store.Version {
		q.version = q.store.Version
		for _, group := range q.groups {
			q.unsettled[group] = struct{}{}
		}
	}
	// All leave the index first: a pod that has changed its group must not be in it twice.
	for group := range q.unsettled {
		s.withdraw(group)
	}
	s.recheckOn(changed)
	for group := range q.unsettled {
		s.rebuild(group)
	}
	clear(q.unsettled)
	for _, request := range s.flagged {
		if name := request.Pinned(); name != "" {
			affected(name)
			continue
		}
		for node := range q.store.Nodes() {
			if request.Exclusion(node).None() {
				affected(node.Name)
			}
		}
	}
}

func (s settling) withdraw(group *Group) {
	if group.Request == nil {
		return
	}
	if group.fit == "" {
		s.flagged[group.key.wish] = group.Request
	}
	s.index(group, func(groups []*Group) []*Group {
		return slices.DeleteFunc(groups, func(g *Group) bool { return g == group })
	})
}

func (s settling) rebuild(group *Group) {
	if group.Size() == 0 {
		delete(s.groups, group.key)
		return
	}
	group.Request = NewRequest(s.store, slices.MinFunc(slices.Collect(maps.Values(group.pods)), object.OldestFirst))
	s.index(group, func(groups []*Group) []*Group {
		at, found := slices.BinarySearchFunc(groups, group, func(a, b *Group) int {
			return object.OldestFirst(a.Request.Pod, b.Request.Pod)
		})
		if found {
			return groups
		}
		return slices.Insert(groups, at, group)
	})
	if group.fit = s.search(group); group.fit == "" {
		s.flagged[group.key.wish] = group.Request
	}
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

func (s settling) recheckOn(changed map[string]struct{}) {
	for name := range changed {
		for _, group := range s.pinned[name] {
			s.recheck(group, name)
		}
		for key, groups := range s.loose {
			for _, group := range groups {
				// A group is listed under each of its ports.
				if group.Request.Pod.Claims[0].Key == key {
					s.recheck(group, name)
				}
			}
		}
	}
}

// recheck flags a group that a change on one node has blocked or freed.
func (s settling) recheck(group *Group, name string) {
	wasBlocked := group.fit == ""
	if group.fit == name {
		group.fit = s.search(group)
	} else if wasBlocked && s.fits(group, name) {
		group.fit = name
	}
	if wasBlocked != (group.fit == "") {
		s.flagged[group.key.wish] = group.Request
	}
}

func (q *Queue) fits(group *Group, name string) bool {
	node := q.store.Node(name)
	return node != nil && group.Request.Fits(node)
}

func (s settling) search(group *Group) string {
	if known := cmp.Or(group.key.node, group.fit); s.fits(group, known) {
		return known
	} else if group.key.node != "" {
		return ""
	}
	key := search{wish: group.key.wish}
	if pod := group.Request.Pod; pod.Nominated != "" {
		key.nominated = pod
	}
	if _, done := s.found[key]; !done {
		s.found[key] = ""
		for node := range s.store.Nodes() {
			if group.Request.Fits(node) {
				s.found[key] = node.Name
				break
			}
		}
	}
	return s.found[key]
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
