package explain

import (
	"cmp"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

// defaultRange is above the privileged ports, and below those that Services are given.
var defaultRange = port.Range{From: 1024, To: 29999}

// Search narrows a range down to its free ports. Probes are struck off one by one, so that those
// of a wide range on many nodes need not be kept.
type Search struct {
	question query.Free
	taken    [1 << 16]bool
	plan     Plan
}

// NewSearch strikes off all that the snapshots and the objects hold.
func NewSearch(w *World, q query.Free) *Search {
	s := &Search{question: q, plan: Plan{Nodes: w.Nodes}}
	s.question.Protocol, s.question.Range = cmp.Or(q.Protocol, port.TCP), cmp.Or(q.Range, defaultRange)
	var ephemeral port.Ranges
	for _, node := range w.Nodes {
		in := w.Input(node)
		if in.Snapshot != nil && q.Range == (port.Range{}) {
			ephemeral = appendNew(ephemeral, in.Snapshot.Network.Ephemeral)
		}
		for _, p := range ledger.Join(in).Ports {
			if p.Taken() {
				s.strike(p.Key)
			}
		}
	}
	for key := range w.Store.ServiceKeys() {
		for _, service := range w.Store.ServicesOn(key) {
			for _, node := range w.Nodes {
				if s.taken[key.Port] || !s.question.Range.Contains(key.Port) {
					break
				}
				if n := (ledger.Node{Input: ledger.Input{Object: node}}); len(n.Exposures(service, &ledger.Port{Key: key})) > 0 {
					s.strike(key)
				}
			}
		}
	}
	// Probe a few more than are asked for, since probes will strike off some.
	candidates := s.candidates(4*q.Count, ephemeral)
	if len(candidates) == 0 {
		candidates = s.candidates(4*q.Count, nil)
	}
	s.plan.Ports, s.plan.SkipsTCP = candidates, s.question.Protocol != port.TCP
	return s
}

func (s *Search) candidates(limit int, avoid port.Ranges) port.Ranges {
	var ports port.Ranges
	for number := int(s.question.Range.From); number <= int(s.question.Range.To) && (limit == 0 || len(ports) < limit); number++ {
		if !s.taken[number] && !avoid.Contains(uint16(number)) {
			ports = append(ports, port.One(uint16(number)))
		}
	}
	return ports.Merged()
}

func (s *Search) strike(key port.Key) {
	if key.Protocol == s.question.Protocol {
		s.taken[key.Port] = true
	}
}

// Plan gives the probes that the search needs.
func (s *Search) Plan() Plan { return s.plan }

// Strike takes the ports that a probe found off the list.
func (s *Search) Strike(probe port.Probe) {
	for i := range probe.Sockets {
		s.strike(probe.Sockets[i].Key)
	}
}

// Ports lists the planned ports that are left.
func (s *Search) Ports() []report.FreePort {
	ports := []report.FreePort{}
	for _, r := range s.plan.Ports {
		for number := int(r.From); number <= int(r.To); number++ {
			if !s.taken[number] && (s.question.Count == 0 || len(ports) < s.question.Count) {
				ports = append(ports, report.FreePort{Protocol: s.question.Protocol, Port: uint16(number)})
			}
		}
	}
	return ports
}
