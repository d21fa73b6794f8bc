package object

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Backends is what serves one Service. It is read for a question, and never watched.
type Backends struct {
	// Gap is empty, or says why nothing else is known.
	Gap      string
	Selector map[string]string
	// Slice is the name of an EndpointSlice that has endpoints, if any has.
	Slice string
	// ExternalLocal and InternalLocal mean that this traffic policy is Local.
	ExternalLocal, InternalLocal bool
	Ports                        []BackendPort
	// Selected are some of the pods that the selector matches. They are read only where a port has no ready endpoint.
	Selected []SelectedPod
}

// BackendPort is a port of the Service, with its endpoints.
type BackendPort struct {
	ServicePort
	Name      string
	Endpoints []Backend
}

// Backend is one endpoint of an EndpointSlice, for one port.
type Backend struct {
	Target netip.AddrPort
	// Pod and Node are empty where the slice does not give them.
	Pod                         Ref
	Node                        string
	Ready, Serving, Terminating bool
}

// SelectedPod is a pod that a Service's selector matches.
type SelectedPod struct {
	Name  string
	Phase corev1.PodPhase
	IPs   []netip.Addr
	Ports []NamedPort
}

// Destination is the endpoint as a place to send to.
func (b Backend) Destination(protocol port.Protocol) port.Destination {
	return port.DestinationOf(protocol, b.Target)
}
