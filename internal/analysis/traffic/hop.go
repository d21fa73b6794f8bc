package traffic

import (
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/view"
)

// Hop is a packet's way on the node of its endpoint.
type Hop struct {
	Node string
	// Path is nil if that node's rules were not read.
	Path *port.Path
	// End is nil if they leave the packet as it is.
	End *End
	// Masqueraded means that the packet comes from an address of the first node.
	Masqueraded bool
}

// onNextNode goes on from an end that a Service sends to another node, where the packet has one of the sources.
// With none, it may have any.
func onNextNode(n *view.Node, end End, sources []netip.Addr) End {
	if end.Service == nil || end.Serving == nil || end.Lost() && end.Loss != NoListenerInPod {
		return end
	}
	endpoint, found := end.Serving.endpointAt(end.Target)
	if !found || endpoint.Node == n.Object.Name || n.Objects.Node(endpoint.Node) == nil {
		return end
	}
	path := relayedPath(n.Traces[endpoint.Node], endpoint.Destination(end.Serving.Port.Protocol))
	end.Next = &Hop{Node: endpoint.Node, Path: path, Masqueraded: len(sources) > 0}
	if end.Next.Path == nil {
		return end
	}
	// In some clouds the default gateway knows the pods. Then no node has routes for them.
	if end.Branch.Route == port.ByDefault && path.PeerRouted && end.Delivered() && end.Pod != nil && !end.Pod.HostNetwork {
		end.Outcome, end.Unrouted = Unknown, true
		return end
	}
	ends := end.Next.ends(n, sources)
	astray := func(e End) bool { return e.Lost() || e.Target.IsValid() && e.Target.Addr() != end.Target.Addr() }
	switch first := slices.IndexFunc(ends, astray); {
	case len(ends) == 0:
	case first < 0:
		end.Outcome, end.Next.End = ends[0].Outcome, &ends[0]
		if end.Outcome == ToSocket {
			end.Outcome = ToTarget
		}
	case slices.ContainsFunc(ends, func(e End) bool { return !astray(e) }):
		// Where any pod may be the source, a rule that lets only some in is a network policy at work.
		if len(sources) > 0 && !end.Lost() {
			end.Outcome, end.Next.End = Unknown, &ends[first]
		}
	default:
		end.Outcome, end.Loss, end.Next.End = Dropped, OnNextNode, &ends[first]
	}
	return end
}

func relayedPath(trace *port.Trace, to port.Destination) *port.Path {
	if trace != nil {
		if at := slices.IndexFunc(trace.Paths, func(p port.Path) bool { return p.Relayed && p.Destination == to }); at >= 0 {
			return &trace.Paths[at]
		}
	}
	return nil
}

// ends follows the branches that the sources can take. It returns none if those all leave the packet as it is.
func (h *Hop) ends(from *view.Node, sources []netip.Addr) (ends []End) {
	var branches []*port.Branch
	for i := range h.Path.Branches {
		b := &h.Path.Branches[i]
		if len(sources) == 0 || slices.ContainsFunc(sources, func(source netip.Addr) bool { return Covers(b, source) }) {
			branches = append(branches, b)
		}
	}
	node := from.Node(from.Objects.Node(h.Node))
	changes := func(b *port.Branch) bool {
		return !b.NAT.IsZero() || b.Route == port.ByDefault || b.Route != "" && PodWith(node.Pods, b.Target.Addr()) != nil ||
			b.Fate != port.ForNode && b.Fate != port.SentOn
	}
	if node.Snapshot == nil || !slices.ContainsFunc(branches, changes) {
		return nil
	}
	n := ledger.JoinPorts(node, port.SetOfKeys(h.Path.Key))
	for _, b := range branches {
		ends = append(ends, Follow(n, n.Port(h.Path.Key), Packet{To: h.Path.Addr, Transit: h.Path.Transit, Link: h.Path.Link, Branch: b}))
	}
	return ends
}

// masqueradedAs lists the addresses of which kube-proxy gives one to a packet that it sends to another node: the node's
// own if it leaves by the link on which it came, and else that of a tunnel.
func masqueradedAs(n *view.Node, end End, arrival string) []netip.Addr {
	if end.Service == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.Snapshot.Network.Addrs), func(addr netip.Addr) bool {
		otherLink := end.Branch.Link != "" && slices.Contains(n.Object.Addrs, addr) != (end.Branch.Link == arrival)
		return otherLink || !addr.IsGlobalUnicast() || addr.Is4() != end.Target.Addr().Is4()
	})
}
