package object

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/text"
)

// MaxBackends is the limit on the endpoints of all of a Service's ports together. A Service with more has a Gap, since
// a part of them would not show whether a node has one.
const MaxBackends = 50_000

// maxNameLength is that of a Kubernetes object's name.
const maxNameLength = 253

// portName is what kube-proxy matches a slice's port to a Service's by.
type portName struct {
	name     string
	protocol port.Protocol
}

// FromBackends joins a Service with its EndpointSlices. Each port's endpoints are in the order of their targets.
func FromBackends(service *corev1.Service, endpointSlices []discoveryv1.EndpointSlice) *Backends {
	backends := &Backends{
		Selector:      service.Spec.Selector,
		ExternalLocal: service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		InternalLocal: ptr.Deref(service.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal,
	}
	indexes := map[portName]int{}
	for i, declared := range FromService(service).Ports {
		indexes[portName{service.Spec.Ports[i].Name, declared.Protocol}] = i
		backends.Ports = append(backends.Ports, BackendPort{ServicePort: declared, Name: service.Spec.Ports[i].Name})
	}
	total := 0
	for i := range endpointSlices {
		slice := &endpointSlices[i]
		if len(slice.Endpoints) > 0 {
			backends.Slice = slice.Name
		}
		for _, offered := range slice.Ports {
			at, declared := indexes[portName{ptr.Deref(offered.Name, ""), protocolOf(ptr.Deref(offered.Protocol, ""))}]
			number := portNumber(ptr.Deref(offered.Port, 0))
			if !declared || number == 0 {
				continue
			}
			endpoints := endpointsOf(slice, number)
			total += len(endpoints)
			if total > MaxBackends {
				return &Backends{Gap: fmt.Sprintf("the Service's ports have more than %d endpoints", MaxBackends)}
			}
			backends.Ports[at].Endpoints = append(backends.Ports[at].Endpoints, endpoints...)
		}
	}
	for i := range backends.Ports {
		backends.Ports[i].Endpoints = withoutDuplicates(backends.Ports[i].Endpoints)
	}
	return backends
}

// endpointsOf takes only the first address of each endpoint, as kube-proxy does.
func endpointsOf(slice *discoveryv1.EndpointSlice, number uint16) (endpoints []Backend) {
	if slice.AddressType != discoveryv1.AddressTypeIPv4 && slice.AddressType != discoveryv1.AddressTypeIPv6 {
		return nil
	}
	for _, e := range slice.Endpoints {
		if len(e.Addresses) == 0 {
			continue
		}
		addrs := appendAddr(nil, e.Addresses[0])
		if len(addrs) == 0 {
			continue
		}
		backend := Backend{
			Target: netip.AddrPortFrom(addrs[0], number), Node: cleanName(ptr.Deref(e.NodeName, "")),
			Ready: ptr.Deref(e.Conditions.Ready, true), Serving: ptr.Deref(e.Conditions.Serving, true),
			Terminating: ptr.Deref(e.Conditions.Terminating, false),
		}
		if ref := e.TargetRef; ref != nil && Kind(ref.Kind) == KindPod {
			backend.Pod = Ref{Kind: KindPod, Namespace: cleanName(cmp.Or(ref.Namespace, slice.Namespace)), Name: cleanName(ref.Name)}
		}
		endpoints = append(endpoints, backend)
	}
	return endpoints
}

// cleanName is for names in an EndpointSlice, not all of which the API server validates.
func cleanName(name string) string { return text.Clean(text.Clip(name, maxNameLength)) }

// withoutDuplicates keeps the fittest endpoint for each target. One is in two slices while it moves between them, or
// when a new pod has the address of one that is terminating.
func withoutDuplicates(endpoints []Backend) []Backend {
	rank := func(b Backend) int { return slices.Index([]bool{b.Ready, b.Serving, true}, true) }
	slices.SortStableFunc(endpoints, func(a, b Backend) int {
		if a.Target != b.Target {
			return a.Target.Compare(b.Target)
		}
		return rank(a) - rank(b)
	})
	return slices.CompactFunc(endpoints, func(a, b Backend) bool { return a.Target == b.Target })
}

// FromSelectedPod cuts a pod down to what says why it is no endpoint.
func FromSelectedPod(in *corev1.Pod) SelectedPod {
	return SelectedPod{Name: in.Name, Phase: in.Status.Phase, IPs: FromPod(in).IPs, Ports: endpointOf(in).Ports}
}
