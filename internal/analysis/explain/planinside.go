package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/view"
)

// mayFailInside reports whether a pod has a network of its own, and a container that is not well.
func mayFailInside(n *view.Node, pod *object.Pod) bool {
	return !pod.HostNetwork && !pod.Terminating() && (pod.Failing(n.Now) != nil || pod.Started() && !pod.Ready && !pod.Finished())
}

// addInside looks into a pod's own network, at the ports that it failed to bind or that its logs name.
func (p tracePlan) addInside(n *view.Node, pod *object.Pod) {
	p.change(n, maxTracedNodes, func(r *port.TraceRequest) {
		if len(r.Inside) < port.MaxTraced {
			r.Inside = append(r.Inside, pod.NodeUID())
			r.FailedOn = fitRanges(port.SetOfKeys(p.loggedKeys(pod)...).Union(port.SetOf(r.FailedOn...)))
		}
	})
}

// addPodFailures asks for the failed binds in pods' own networks, first of the nodes that have a pod which is not well.
func (p tracePlan) addPodFailures(ports port.Set) {
	for _, troubled := range []bool{true, false} {
		for _, node := range p.Nodes {
			if len(p.requests) >= maxTracedNodes {
				return
			}
			n := p.Node(node)
			if slices.ContainsFunc(n.Pods, func(pod *object.Pod) bool { return mayFailInside(&n, pod) }) == troubled {
				p.change(&n, maxTracedNodes, func(r *port.TraceRequest) { r.FailedOn = fitRanges(ports) })
			}
		}
	}
}

func fitRanges(ports port.Set) port.Ranges {
	ranges := ports.Ranges()
	return ranges[:min(len(ranges), port.MaxTraced)]
}
