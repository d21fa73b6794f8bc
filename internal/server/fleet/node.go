package fleet

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// silence is how long an agent may be unheard before its node is a gap. Two heartbeats fit in it.
const silence = 25 * time.Second

// node is the fleet's state for one name. It outlives the Node object and the agents.
type node struct {
	name string
	// links are oldest first. There are two while an agent is being replaced.
	links []*link
	// heard is when any agent last spoke, or zero.
	heard   time.Time
	network port.Network
	past    ledger.Past
	// sight is what was seen of the node at the last reconciling, and watched is when that last grew.
	sight   sight
	watched time.Time
	// keys and entries are the ports in use and the size of the ledgers at the last reconciling.
	keys    []port.Key
	entries int
	tracked map[string]*tracked
	// open is what is reported.
	open []*report.Finding
	// matches is the accepted drift that it had at the last reconciling.
	matches matches
	// due is when the node must be reconciled even if nothing changes.
	due time.Time
	// postponed means that it is in the backlog.
	postponed bool
	// deleted is when the Node object was found missing.
	deleted time.Time
	inquiry inquiry
}

// link is one agent's stream.
type link struct {
	agent    port.Prober
	snapshot *port.Snapshot
	usage    port.Usage
	heard    time.Time
}

func (f *Fleet) node(name string) *node {
	n := f.nodes[name]
	if n == nil {
		n = &node{name: name, tracked: map[string]*tracked{}}
		f.nodes[name] = n
	}
	return n
}

// speaker is the newest agent that is not silent, or nil. A nil node has none.
func (n *node) speaker(now time.Time) *link {
	if n != nil {
		for _, l := range slices.Backward(n.links) {
			if now.Sub(l.heard) < silence {
				return l
			}
		}
	}
	return nil
}

// hear returns the agent's link, or nil if it has sent no snapshot.
func (f *Fleet) hear(n *node, agent port.Prober) *link {
	at := slices.IndexFunc(n.links, func(l *link) bool { return l.agent == agent })
	if at < 0 {
		return nil
	}
	l, now := n.links[at], time.Now()
	if now.Sub(l.heard) >= silence {
		f.touch(n.name)
	}
	if n.speaker(now) == nil {
		// A silence can pass with no reconciling to notice it.
		n.sight = 0
	}
	l.heard, n.heard = now, now
	return l
}

// Report takes a node's new snapshot. The first one joins the agent to the fleet.
func (f *Fleet) Report(name string, agent port.Prober, snapshot *port.Snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.node(name)
	if f.hear(n, agent) == nil {
		n.links = append(n.links, &link{agent: agent})
	}
	f.hear(n, agent).snapshot, n.network = snapshot, snapshot.Network
	if f.options.Adopt && f.store.Node(name) == nil {
		f.store.SetNode(&object.Node{Name: name, Implied: true})
		f.move(name)
	}
	f.touch(name)
}

// Heartbeat notes that an agent's last snapshot still holds.
func (f *Fleet) Heartbeat(name string, agent port.Prober, usage port.Usage) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.hear(f.node(name), agent); l != nil {
		l.usage = usage
	}
}

// Leave notes that an agent's stream has ended.
func (f *Fleet) Leave(name string, agent port.Prober) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.node(name)
	n.links = slices.DeleteFunc(n.links, func(l *link) bool { return l.agent == agent })
	f.touch(name)
}

// input is what is known of a node, without a probe.
func (f *Fleet) input(obj *object.Node, now time.Time) ledger.Input {
	in := ledger.Input{Now: now, Object: obj, Store: f.store, ClaimsKnown: f.stale == "" && !obj.KubeletSilent, ClaimsDated: f.dated}
	n := f.nodes[obj.Name]
	if l := n.speaker(now); l != nil {
		in.Snapshot, in.Past = l.snapshot, &n.past
	}
	return in
}
