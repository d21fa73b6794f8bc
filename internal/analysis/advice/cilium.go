package advice

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
)

// HostPortServer is what serves the hostPorts of a node's pods.
type HostPortServer uint8

// The servers. No map says whether Cilium's support for hostPorts is on, so only the node's forwards show it.
const (
	// ByRules is NAT rules alone: there is no Cilium, or it has a chained portmap and no entries.
	ByRules HostPortServer = iota
	ByCilium
	ByBoth
	// Unproven is a node that runs Cilium, and has no pod's forward that was seen.
	Unproven
)

// ServerOfHostPorts tells from a node's forwards what serves its hostPorts.
func ServerOfHostPorts(n *ledger.Node) HostPortServer {
	if n.Snapshot == nil || !n.Snapshot.Cilium {
		if !n.Sees(port.SourceForwards) && slices.ContainsFunc(n.Pods, isCiliumAgent) {
			return Unproven
		}
		return ByRules
	}
	entries := slices.ContainsFunc(n.Snapshot.Forwards, func(f port.Forward) bool { return f.Writer == port.Cilium })
	rules := slices.ContainsFunc(n.Snapshot.Forwards, isPodRule)
	switch {
	case entries && rules:
		return ByBoth
	case entries:
		return ByCilium
	case rules:
		return ByRules
	default:
		return Unproven
	}
}

func isCiliumAgent(pod *object.Pod) bool {
	return !pod.Finished() && (pod.Workload.Kind == object.KindDaemonSet && pod.Workload.Name == "cilium" ||
		pod.Endpoint != nil && slices.Contains(pod.Endpoint.Labels, "k8s-app=cilium"))
}

func isPodRule(f port.Forward) bool {
	engine, _ := f.Engine()
	return f.Writer == port.CRIO || f.Writer == port.Portmap && engine == ""
}

// CiliumNodePorts is Cilium's default node port range. No map has the range that is in use.
var CiliumNodePorts = port.Range{From: 30000, To: 32767}

// CiliumIgnores reports whether the port is in Cilium's default node port range, and no entry shows that
// the range was changed.
func CiliumIgnores(n *ledger.Node, number uint16) bool {
	inRange := func(f port.Forward) bool { return f.Writer == port.Cilium && CiliumNodePorts.Contains(f.Port) }
	return CiliumNodePorts.Contains(number) && (n.Snapshot == nil || !slices.ContainsFunc(n.Snapshot.Forwards, inRange))
}

// SidecarUnserved reports whether the claim is a sidecar's, on a node where nothing can serve one.
func SidecarUnserved(n *ledger.Node, claim port.Claim) bool {
	return claim.Sidecar && ServerOfHostPorts(n) == ByRules
}
