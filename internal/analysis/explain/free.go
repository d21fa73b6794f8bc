package explain

import (
	"cmp"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// defaultRange is above the privileged ports, and below those that Services are given.
var defaultRange = port.Range{From: 1024, To: 29999}

// Search narrows a range down to its free ports, in rounds of probes. Each probe is excluded as it comes,
// so that those of a wide range on many nodes need not be kept.
type Search struct {
	question query.Free
	nodes    []*object.Node
	taken    [1 << 16]bool
	// candidates are the ports that no snapshot or object holds. The first so many have been probed.
	candidates []uint16
	probed     int
}

// NewSearch excludes all that the snapshots and the objects hold.
func NewSearch(selected view.Selection, q query.Free) *Search {
	s := &Search{question: q, nodes: selected.Nodes}
	s.question.Protocol, s.question.Range = cmp.Or(q.Protocol, port.TCP), cmp.Or(q.Range, defaultRange)
	var ephemeral port.Ranges
	for _, node := range selected.Nodes {
		n := ledger.Join(selected.Node(node))
		if n.Snapshot != nil && q.Range == (port.Range{}) {
			ephemeral = append(ephemeral, n.Snapshot.Network.Ephemeral)
		}
		for _, p := range n.Ports {
			if p.Taken() {
				s.exclude(p.Key)
			}
			for _, f := range p.Forwards {
				s.excludeRange(p.Key, f)
			}
			for number := range p.Alike.Numbers() {
				s.exclude(port.Key{Protocol: p.Protocol, Port: number})
			}
		}
	}
	// A placeholder that is Pending takes its ports as soon as it can.
	for pod := range selected.Objects.Unbound() {
		if pod.IsPlaceholder() && selected.Selected(schedule.PinnedNode(pod)) != nil {
			for _, claim := range pod.Claims {
				s.exclude(claim.Key)
			}
		}
	}
	for _, key := range selected.Objects.ServiceKeys(s.question.Range) {
		services := selected.Objects.ServicesOn(key)
		exposedOn := func(node *object.Node) bool {
			n := ledger.Node{Node: view.Node{Object: node}}
			return len(n.Exposures(&ledger.Port{Key: key}, services...)) > 0
		}
		if !s.taken[key.Port] && slices.ContainsFunc(selected.Nodes, exposedOn) {
			s.exclude(key)
		}
	}
	if s.candidates = s.untaken(port.SetOf(ephemeral...)); len(s.candidates) == 0 {
		s.candidates = s.untaken(port.Set{})
	}
	return s
}

func (s *Search) untaken(avoid port.Set) (ports []uint16) {
	for number := int(s.question.Range.From); number <= int(s.question.Range.To); number++ {
		if !s.taken[number] && !avoid.Contains(uint16(number)) {
			ports = append(ports, uint16(number))
		}
	}
	return ports
}

func (s *Search) exclude(key port.Key) {
	if key.Protocol == s.question.Protocol {
		s.taken[key.Port] = true
	}
}

// excludeRange takes the further ports of a rule, on its first. One for a few sources and every port takes no port.
func (s *Search) excludeRange(key port.Key, f ledger.Forward) {
	if f.Last == 0 || key.Port != f.Whole.From || f.Partial && f.Whole == port.All {
		return
	}
	for number := range port.SetOf(f.Whole).Numbers() {
		s.exclude(port.Key{Protocol: key.Protocol, Port: number})
	}
}

// Next gives the probes of the next round, which covers more ports than all before it. It returns false
// once enough ports are known to be free, or none is left to probe.
func (s *Search) Next() (Plan, bool) {
	const growth = 4
	count, first := s.question.Count, s.probed
	if first == len(s.candidates) || count > 0 && len(s.Ports()) == count {
		return Plan{}, false
	}
	s.probed = len(s.candidates)
	if count > 0 {
		s.probed = min(s.probed, first+growth*max(first, count))
	}
	var ports port.Ranges
	for _, number := range s.candidates[first:s.probed] {
		ports = append(ports, port.One(number))
	}
	return Plan{Nodes: s.nodes, Ports: port.SetOf(ports...), SkipsTCP: s.question.Protocol != port.TCP}, true
}

// Exclude takes the ports of a probe's sockets off the list.
func (s *Search) Exclude(sockets []port.Socket) {
	for i := range sockets {
		s.exclude(sockets[i].Key)
	}
}

// Ports lists the probed ports that are left.
func (s *Search) Ports() []report.FreePort {
	ports := []report.FreePort{}
	for _, number := range s.candidates[:s.probed] {
		if !s.taken[number] && (s.question.Count == 0 || len(ports) < s.question.Count) {
			ports = append(ports, report.FreePort{Protocol: s.question.Protocol, Port: number})
		}
	}
	return ports
}
