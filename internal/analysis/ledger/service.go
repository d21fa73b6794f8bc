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
	// Addr is as a forward's, or the zero Addr for both families.
	Addr netip.Addr
}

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
			exposures = append(exposures, Exposure{Service: service, Via: NodePort, Addr: wildcardOf(service.Families)})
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

func wildcardOf(families []corev1.IPFamily) netip.Addr {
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
