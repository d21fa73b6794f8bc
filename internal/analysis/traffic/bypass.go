package traffic

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// bypassed names the Service or pod whose NAT rule a packet has skipped on its way to another's listener, or is nil.
func bypassed(n *ledger.Node, p *ledger.Port, packet Packet, end End) *report.Owner {
	if end.Outcome != ToSocket || !packet.Branch.KeptFromNAT() || end.Sockets[0].Placeholder {
		return nil
	}
	listener := end.Sockets[0]
	if e := end.Service; e != nil && !servedBy(e.Service, livePod(listener), p.Key) {
		return new(e.Who())
	}
	for _, f := range p.Forwards {
		due := f.Reached || !f.Exempt.IsZero()
		if due && !f.Writer.Foreign() && f.State != report.Stale && matches(f.Addr, packet.To) && !listener.Same(ledger.Identity{Who: f.Who}) {
			return &f.Who
		}
	}
	return nil
}

// tracedPast reports whether the node's trace shows that the diversion's NAT rule gets nothing from outside. The ledger does
// not know of NOTRACK, nor of exemptions from a Service's rules.
func tracedPast(n *ledger.Node, key port.Key, d Diversion) (past bool) {
	trace := n.Traces[n.Object.Name]
	if trace == nil || d.Service != nil && d.Service.AfterRules() || d.Rule != nil && d.Rule.Store == port.BPFMap {
		return false
	}
	for _, path := range trace.Paths {
		if path.Key != key || path.Relayed {
			continue
		}
		if past = !slices.ContainsFunc(path.Branches, func(b port.Branch) bool { return !b.KeptFromNAT() }); !past {
			break
		}
	}
	return past
}
