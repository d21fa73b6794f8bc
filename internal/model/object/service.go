package object

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Service is a Service of any type.
type Service struct {
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	Type      corev1.ServiceType `json:"type"`
	Ports     []ServicePort      `json:"ports,omitempty"`
	// Families is empty where the object does not say, as in most manifests.
	Families []corev1.IPFamily `json:"families,omitempty"`
	// Addrs are the external IPs, and the load balancer's addresses unless their ipMode is Proxy.
	Addrs           []netip.Addr `json:"addrs,omitempty"`
	HealthCheckPort uint16       `json:"healthCheckPort,omitempty"`
	// ClusterIPs serve only to know the Service by its address.
	ClusterIPs []netip.Addr `json:"-"`
	// BalancerClass is spec.loadBalancerClass. k3s serves only Services without one.
	BalancerClass string `json:"balancerClass,omitempty"`
	// BalancerPool is the k3s label that narrows the nodes of the Service's pods.
	BalancerPool string `json:"balancerPool,omitempty"`
	// BalancerPriorityClass and BalancerTolerations are what k3s's annotations give those pods. The class is nil
	// without its annotation, and may be empty.
	BalancerPriorityClass *string             `json:"balancerPriorityClass,omitempty"`
	BalancerTolerations   []corev1.Toleration `json:"balancerTolerations,omitempty"`
	// Selector is kept only for a Service that takes traffic on nodes.
	Selector map[string]string `json:"selector,omitempty"`
}

// ServicePort is one port of a Service. NodePort is zero where it has none, or none yet.
type ServicePort struct {
	Protocol port.Protocol `json:"protocol"`
	Port     uint16        `json:"port"`
	NodePort uint16        `json:"nodePort,omitempty"`
	// Target is the targetPort after defaulting. It is zero where TargetName names it.
	Target     uint16 `json:"target,omitempty"`
	TargetName string `json:"targetName,omitempty"`
}

// Ref names the Service.
func (s *Service) Ref() Ref { return Ref{Kind: KindService, Namespace: s.Namespace, Name: s.Name} }

// LeadsTo reports whether the Service sends traffic to this port of a pod whose Endpoint is known.
func (s *Service) LeadsTo(pod *Pod, key port.Key) bool {
	if pod.Endpoint == nil || pod.Namespace != s.Namespace || len(s.Selector) == 0 {
		return false
	}
	for name, value := range s.Selector {
		if !slices.Contains(pod.Endpoint.Labels, name+"="+value) {
			return false
		}
	}
	return slices.ContainsFunc(s.Ports, func(p ServicePort) bool {
		return p.Protocol == key.Protocol &&
			(p.Target == key.Port || slices.Contains(pod.Endpoint.Ports, NamedPort{Name: p.TargetName, Key: key}))
	})
}

// HostKeys lists the ports that the Service may take on a node: its node ports, its health-check
// port, and its own ports if it has external addresses.
func (s *Service) HostKeys() []port.Key {
	var keys []port.Key
	for _, p := range s.Ports {
		if p.NodePort != 0 {
			keys = append(keys, port.Key{Protocol: p.Protocol, Port: p.NodePort})
		}
		if len(s.Addrs) > 0 {
			keys = append(keys, port.Key{Protocol: p.Protocol, Port: p.Port})
		}
	}
	if s.HealthCheckPort != 0 {
		keys = append(keys, port.Key{Protocol: port.TCP, Port: s.HealthCheckPort})
	}
	slices.SortFunc(keys, port.Key.Compare)
	return slices.Compact(keys)
}

// TakesExternal reports whether a destination is one of the Service's ports on one of its external addresses.
func (s *Service) TakesExternal(to port.Destination) bool {
	return slices.Contains(s.Addrs, to.Addr) &&
		slices.ContainsFunc(s.Ports, func(p ServicePort) bool { return p.Protocol == to.Protocol && p.Port == to.Port })
}
