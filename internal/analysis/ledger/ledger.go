// Package ledger joins one node's claims, sockets and forwards port by port, and says whose each
// entry is.
package ledger

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// Node is one node's ledgers. It belongs to one goroutine.
type Node struct {
	view.Node
	// Ports are in order.
	Ports []*Port
	// wanted is the ports that were asked for.
	wanted port.Set
	// unitStandings is a cache, filled as units are asked about.
	unitStandings map[string]platform.Standing
	// declaredRanges is a cache, filled as pods are asked about.
	declaredRanges map[declarer]port.Set
}

// Join returns the ledgers of all the ports that the node's pods, sockets or rules use. Ports that
// only a Service takes are the same on every node, and are left out. Of many ports that nothing but the same
// blocks have, one stands for all. It stands for none across the edge of a range in apart.
func Join(node view.Node, apart ...port.Range) *Node {
	j := newJoiner(node, allPorts)
	j.addEntries()
	j.addSamples(apart)
	return j.classify()
}

var allPorts = port.SetOf(port.All)

// JoinPorts returns the ledgers of the given ports.
func JoinPorts(node view.Node, ports port.Set) *Node {
	j := newJoiner(node, ports)
	for _, r := range ports.Ranges() {
		for _, key := range node.Objects.ServiceKeys(r) {
			j.at(key)
		}
	}
	j.addEntries()
	for i := range j.blocks() {
		b := &j.blocks()[i]
		for number := range b.Ports.Intersect(ports).Numbers() {
			j.at(port.Key{Protocol: b.Protocol, Port: number})
		}
	}
	return j.classify()
}

type joiner struct {
	*Node
	byKey map[port.Key]*Port
}

func newJoiner(node view.Node, ports port.Set) joiner {
	return joiner{Node: &Node{Node: node, wanted: ports}, byKey: map[port.Key]*Port{}}
}

// addEntries adds all but the sockets of blocks.
func (j joiner) addEntries() {
	for _, pod := range j.Pods {
		for _, claim := range pod.Claims {
			if pod.Finished() || !j.wants(claim.Key) {
				continue
			}
			if p := j.at(claim.Key); pod.IsPlaceholder() {
				p.Reservations = append(p.Reservations, Claim{Claim: claim, Pod: pod, State: report.Reserved})
			} else {
				p.Claims = append(p.Claims, Claim{Claim: claim, Pod: pod})
			}
		}
	}
	if j.Snapshot != nil {
		j.addSnapshot()
	}
}

func (j joiner) classify() *Node {
	j.addBlockSockets()
	j.addForwards()
	j.updateForwards()
	slices.SortFunc(j.Ports, func(a, b *Port) int { return a.Compare(b.Key) })
	for _, p := range j.Ports {
		slices.SortStableFunc(p.Claims, func(a, b Claim) int { return object.ByName(a.Pod, b.Pod) })
		p.Exposures = j.Exposures(p, j.Objects.ServicesOn(p.Key)...)
		j.classifyForwards(p)
		j.classifySockets(p)
		j.classifyClaims(p)
	}
	return j.Node
}

func (j joiner) wants(key port.Key) bool { return j.wanted.Contains(key.Port) }

func (j joiner) at(key port.Key) *Port {
	p := j.byKey[key]
	if p == nil {
		p = &Port{Key: key}
		j.byKey[key] = p
		j.Ports = append(j.Ports, p)
	}
	return p
}

func (j joiner) addSnapshot() {
	for i := range j.Snapshot.Sockets {
		if s := &j.Snapshot.Sockets[i]; j.wants(s.Key) {
			j.addSocket(s)
		}
	}
	if j.Probe != nil {
		for i := range j.Probe.Sockets {
			if s := &j.Probe.Sockets[i]; j.wants(s.Key) && !j.at(s.Key).hasListener(s) {
				j.addSocket(s)
			}
		}
	}
	j.addForwardedPorts()
	for i := range j.Snapshot.FailedBinds {
		if f := &j.Snapshot.FailedBinds[i]; j.wants(f.Key) {
			p := j.at(f.Key)
			p.Failures = append(p.Failures, j.NameFailure(f))
		}
	}
}

// hasListener reports whether the port has that listener already, from another source.
func (p *Port) hasListener(other *port.Socket) bool {
	return other.State == port.Listen && slices.ContainsFunc(p.Sockets, func(s Socket) bool {
		return s.State == port.Listen && s.Addr == other.Addr && s.Device == other.Device
	})
}

func (j joiner) addSocket(s *port.Socket) {
	p := j.at(s.Key)
	p.Sockets = append(p.Sockets, j.identifySocket(s))
}

// Current reports whether a probe has covered all the ports that were joined.
func (n *Node) Current() bool { return n.Probed(n.wanted) }

// SeesEverySocket reports whether that probe left no gap.
func (n *Node) SeesEverySocket() bool { return n.Current() && n.Probe.Gap == "" }

// SeesListeners reports whether the port has no listener beyond those that were joined.
func (n *Node) SeesListeners(key port.Key) bool {
	return n.Sees(port.SourceSockets) && (!n.Snapshot.Unlisted[key.Protocol].Contains(key.Port) || n.SeesEverySocket())
}

// Port returns the entries of one port, which may be none.
func (n *Node) Port(key port.Key) *Port {
	if p := n.Find(key); p != nil {
		return p
	}
	return &Port{Key: key}
}

// Find is Port, but returns nil for a port that has no entry.
func (n *Node) Find(key port.Key) *Port {
	if at, found := slices.BinarySearchFunc(n.Ports, key, func(p *Port, k port.Key) int { return p.Compare(k) }); found {
		return n.Ports[at]
	}
	return nil
}
