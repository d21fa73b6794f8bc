package explain

import (
	"fmt"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// maxEntries bounds the answer of Ports.
const maxEntries = 200_000

// PlanPorts gives the probes that Ports needs. Only a question about one place finds sockets in every state.
func PlanPorts(selected view.Selection, q query.Ports) (Plan, error) {
	if q.Place == nil {
		return Plan{Ports: port.SetOf(port.All)}, nil
	}
	return Plan{Nodes: selected.Nodes, Ports: port.SetOf(port.One(q.Place.Port)), SkipsTCP: q.Place.SkipsTCP()}, nil
}

// Ports lists the entries of the ledgers.
func Ports(selected view.Selection, q query.Ports) ([]report.Entry, error) {
	plan, err := PlanPorts(selected, q)
	entries := []report.Entry{}
	for _, node := range selected.Nodes {
		n := ledger.JoinPorts(selected.Node(node), plan.Ports)
		for _, p := range n.Ports {
			if q.Place != nil && !q.Place.Covers(p.Key) {
				continue
			}
			if q.Place != nil {
				p = p.Near(q.Place.Address)
			}
			for _, e := range wording.Entries(n, p) {
				if q.Namespace == "" || e.Owner.In(q.Namespace) {
					entries = append(entries, e)
				}
			}
		}
		if len(entries) > maxEntries {
			return nil, query.Refusal(fmt.Sprintf("there are more than %d entries; name a port, or narrow with --node, -l or -n", maxEntries))
		}
	}
	return entries, err
}
