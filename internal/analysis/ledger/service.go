package ledger

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Via is the way in which a Service takes a host port.
type Via uint8

// The ways.
const (
	NodePort Via = iota
	ExternalAddr
	// HealthCheck is a listener of the Service proxy. No rule diverts its traffic.
	HealthCheck
)

// Exposure is a Service's hold on a host port.
type Exposure struct {
	Service *object.Service
	Via     Via
	// Addr is as a forward's, or the zero Addr for both families. A node port may be served on only some of it.
	Addr netip.Addr
	// proxy is zero for all but a node port.
	proxy port.Proxy
}

// Takes reports whether the Service wants the traffic to one of the node's addresses. An unspecified one
// is any that is not loopback, and not among Addrs.
func (e Exposure) Takes(to netip.Addr) bool {
	named := e.Addr.IsValid() && !e.Addr.IsUnspecified()
	within := e.Addr == to || !named && !to.IsMulticast() && port.AddrsMeet(e.Addr, to)
	return e.Via != HealthCheck && within && e.proxy.Serves(to)
}

// Addrs lists where the Service takes traffic, if it is Narrowed. An unspecified one is all of its family.
func (e Exposure) Addrs() []netip.Addr {
	if !e.Narrowed() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(e.proxy.NodePortAddrs), func(addr netip.Addr) bool {
		return addr == port.AllLoopback || !e.Takes(addr)
	})
}

// Narrowed reports whether it is a node port that the node serves on some of a family's addresses only.
func (e Exposure) Narrowed() bool {
	return slices.ContainsFunc(e.proxy.NodePortAddrs, func(addr netip.Addr) bool {
		return !addr.IsUnspecified() && addr != port.AllLoopback && e.Takes(addr)
	})
}

// Meets reports whether the exposure bears on a bind to the address. The zero Addr is every one.
func (e Exposure) Meets(addr netip.Addr) bool {
	if e.Narrowed() {
		return slices.ContainsFunc(e.Addrs(), func(served netip.Addr) bool { return port.AddrsMeet(served, addr) })
	}
	return port.AddrsMeet(e.Addr, addr)
}

// AfterRules reports whether hostPorts' rules see a packet first. They do for a node port under IPVS, which
// gets only what NAT leaves to the node. Its external addresses are accepted before those rules.
func (e Exposure) AfterRules() bool { return e.proxy.Mode == port.ProxyIPVS }

// Who names the Service.
func (e Exposure) Who() report.Owner { return ServiceOwner(e.Service) }

// Exposures lists the ways in which the Services take the port on this node, by the Services' names.
func (n *Node) Exposures(p *Port, services ...*object.Service) (exposures []Exposure) {
	for _, service := range services {
		exposures = n.appendExposures(exposures, p, service)
	}
	slices.SortStableFunc(exposures, byService)
	return exposures
}

func (n *Node) appendExposures(exposures []Exposure, p *Port, service *object.Service) []Exposure {
	if p.Protocol == port.TCP && service.HealthCheckPort == p.Port {
		exposures = append(exposures, Exposure{Service: service, Via: HealthCheck})
	}
	for _, sp := range service.Ports {
		if sp.Protocol == p.Protocol && sp.NodePort == p.Port {
			exposures = append(exposures, n.nodePort(service))
		}
		if sp.Protocol != p.Protocol || sp.Port != p.Port {
			continue
		}
		for _, addr := range service.Addrs {
			// Virtual addresses sit on a node's links too, and a wildcard listener never meant to serve those.
			boundTo := func(s Socket) bool { return s.Addr == addr }
			if slices.Contains(n.Object.Addrs, addr) || slices.ContainsFunc(p.Sockets, boundTo) {
				exposures = append(exposures, Exposure{Service: service, Via: ExternalAddr, Addr: addr})
			}
		}
	}
	return exposures
}

func (n *Node) nodePort(service *object.Service) Exposure {
	e := Exposure{Service: service, Via: NodePort, Addr: WildcardOf(service.Families)}
	if n.Snapshot != nil {
		e.proxy = n.Snapshot.Proxy
	}
	if addrs := e.Addrs(); len(addrs) == 1 {
		e.Addr = addrs[0]
	}
	return e
}

// WildcardOf is the wildcard of a Service's one family, or the zero Addr.
func WildcardOf(families []corev1.IPFamily) netip.Addr {
	switch {
	case len(families) != 1:
		return netip.Addr{}
	case families[0] == corev1.IPv6Protocol:
		return netip.IPv6Unspecified()
	default:
		return netip.IPv4Unspecified()
	}
}

func byService(a, b Exposure) int {
	return cmp.Or(cmp.Compare(a.Service.Namespace, b.Service.Namespace), cmp.Compare(a.Service.Name, b.Service.Name))
}
