package traffic

import (
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// lastStep follows a packet that leaves the node's own network into its pod, here or on an endpoint's node.
func lastStep(n *ledger.Node, protocol port.Protocol, end End) End {
	target := end.Target
	if !target.IsValid() {
		target = end.Branch.Target
	}
	to, node := port.DestinationOf(protocol, target), n.Node
	end.Outcome, end.Pod = ToTarget, PodWith(n.Pods, to.Addr)
	if end.Serving != nil && end.Service != nil {
		endpoint, found := end.Serving.endpointAt(target)
		if !found {
			end.Outcome, end.Loss = Dropped, DeadTarget
			return end
		}
		end.Pod = n.Objects.Pod(endpoint.Pod)
		if other := n.Objects.Node(endpoint.Node); other != nil {
			node = n.View.Node(other)
		}
	}
	end.Inside = inside(&node, end.Pod, to)
	switch {
	case end.Inside != nil && len(ListenersFor(end.Inside)) > 0:
	case end.Rule != nil && (end.Rule.State == report.Stale || !target.IsValid()):
		end.Outcome, end.Loss = Dropped, DeadTarget
	case end.Pod != nil && end.Pod.Balances != nil && end.Service == nil:
		return throughServiceLB(n, to, end)
	case end.Inside == nil || end.Inside.Gap != "":
	case end.Inside.Relays:
		end.Outcome = Unknown
	default:
		end.Outcome, end.Loss = Dropped, NoListenerInPod
	}
	return end
}

// throughServiceLB follows a packet through a pod of k3s, which listens on nothing and passes it on to its Service.
func throughServiceLB(n *ledger.Node, to port.Destination, end End) End {
	if service := n.Objects.Service(*end.Pod.Balances); service != nil {
		end.Serving = ServingFor(n.Node, ledger.Exposure{Service: service, Via: ledger.ExternalAddr}, to.Key, to.Addr)
	}
	if end.Serving != nil && len(end.Serving.Endpoints) == 0 {
		end.Outcome, end.Loss = Dropped, NoEndpoint
	}
	return end
}

// PodWith returns the live pod that has an address of its own, or nil.
func PodWith(pods []*object.Pod, addr netip.Addr) *object.Pod {
	for _, pod := range pods {
		if !pod.HostNetwork && !pod.Finished() && slices.Contains(pod.IPs, addr) {
			return pod
		}
	}
	return nil
}

// inside returns what listens behind a destination on a node, or nil. The pod may be nil.
func inside(n *view.Node, pod *object.Pod, to port.Destination) *port.PodPort {
	if pod != nil && pod.HostNetwork {
		if !n.Sees(port.SourceSockets) || n.Snapshot.Unlisted[to.Protocol].Contains(to.Port) {
			return nil
		}
		found := &port.PodPort{Destination: to}
		for s := range n.Snapshot.Listeners() {
			if s.Key != to.Key && pod.HasUID(s.Owner.PodUID) && len(found.Listeners) < port.MaxPodListeners {
				found.Listeners = append(found.Listeners, *s)
			}
		}
		for _, s := range n.Snapshot.ListenersOn(to.Key) {
			found.Listeners = slices.Insert(found.Listeners, 0, *s)
		}
		return found
	}
	if trace := n.Traces[n.Object.Name]; trace != nil {
		if at := slices.IndexFunc(trace.Pods, func(p port.PodPort) bool { return p.Destination == to }); at >= 0 {
			return &trace.Pods[at]
		}
	}
	return nil
}

// ListenersFor returns those of a pod's listeners that get the traffic to its port.
func ListenersFor(p *port.PodPort) []port.Socket {
	return slices.DeleteFunc(slices.Clone(p.Listeners), func(s port.Socket) bool { return s.Key != p.Key || !accepts(&s, Packet{To: p.Addr}) })
}
