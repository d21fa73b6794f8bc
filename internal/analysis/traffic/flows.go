package traffic

import (
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/view"
)

// StaleFlows lists the tracked flows that lead elsewhere than a new one would. The paths are those of the node.
func StaleFlows(node view.Node, paths []Path) (stale []port.Flows) {
	trace := node.Traces[node.Object.Name]
	if trace == nil || len(trace.Flows) == 0 || node.Snapshot == nil {
		return nil
	}
	n := Traced(node)
	for _, flows := range trace.Flows {
		var ends []End
		if at := slices.IndexFunc(paths, func(p Path) bool { return p.Destination == flows.Destination }); at >= 0 {
			ends = paths[at].Ends
		} else {
			ends = []End{newFlow(n, flows.Destination)}
		}
		if !slices.ContainsFunc(ends, func(e End) bool { return mayLeadTo(e, flows) }) {
			stale = append(stale, flows)
		}
	}
	return stale
}

// newFlow follows one to a destination that was not traced: another address of the node, or a cluster IP.
func newFlow(n *ledger.Node, to port.Destination) End {
	for ref, backends := range n.Backends {
		for _, p := range backends.Ports {
			if service := n.Objects.Service(ref); service != nil && slices.Contains(service.ClusterIPs, to.Addr) && p.Port == to.Port && p.Protocol == to.Protocol {
				serving := Serve(service, backends, p, to.Addr, n.Object.Name, backends.InternalLocal)
				return End{Outcome: ToService, Service: &ledger.Exposure{Service: service}, Serving: serving}
			}
		}
	}
	if !n.IsOwn(to.Addr) || !n.Sees(port.SourceForwards) {
		return End{}
	}
	packet := Packet{To: to.Addr}
	if to.Addr.IsLoopback() {
		packet.Origin = FromNode
	}
	end := Follow(n, n.Port(to.Key), packet)
	if end.Service != nil {
		end.Serving = ServingFor(n.Node, *end.Service, to.Key, to.Addr)
	} else if slices.ContainsFunc(n.Port(to.Key).Forwards, func(f ledger.Forward) bool { return f.Writer.Foreign() || f.SkipsLoopback }) {
		// Those rules take only some of the flows, and only a trace tells which.
		return End{}
	} else if end.Outcome == Unknown {
		end.Outcome = Dropped
	}
	return end
}

// mayLeadTo reports whether a new flow that ends so may get the same target as the old ones.
func mayLeadTo(e End, flows port.Flows) bool {
	translated := flows.Target != flows.AddrPort()
	switch {
	case e.Outcome == Unknown && !e.Target.IsValid():
		return true
	case e.Branch != nil && e.Branch.Stage == port.BeforeRouting && e.Branch.Stop.Writer != port.ServiceProxy && e.Branch.NAT.IsZero():
		// It is dropped before NAT, so where it would go is not known.
		return true
	case e.Serving != nil && e.Service != nil && translated:
		return slices.ContainsFunc(e.Serving.All, func(b object.Backend) bool { return b.Target == flows.Target && (b.Ready || b.Serving) })
	case e.Serving != nil && e.Service != nil:
		return len(e.Serving.Endpoints) == 0
	case e.Service != nil, e.Branch != nil && e.Branch.NAT.Writer == port.ServiceProxy:
		return translated
	case e.Target == netip.AddrPort{}:
		return !translated
	default:
		return e.Target == flows.Target
	}
}
