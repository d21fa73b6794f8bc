package explain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// keepNodePorts gives a Service the node ports that it has now, where its manifest names none.
func keepNodePorts(service, live *object.Service) *object.Service {
	if live == nil || service.Type != corev1.ServiceTypeNodePort && service.Type != corev1.ServiceTypeLoadBalancer {
		return service
	}
	named, current := nodePortsOf(service), map[port.Key]uint16{}
	for _, p := range live.Ports {
		if _, moved := slices.BinarySearch(named, p.NodePort); !moved {
			current[port.Key{Protocol: p.Protocol, Port: p.Port}] = p.NodePort
		}
	}
	updated := *service
	updated.Ports = slices.Clone(service.Ports)
	for i, p := range service.Ports {
		if p.NodePort == 0 {
			updated.Ports[i].NodePort = current[port.Key{Protocol: p.Protocol, Port: p.Port}]
		}
	}
	return &updated
}

// nodePortClash finds a node port that another Service has. The API server hands them out by
// number, whatever the protocol.
func (f *forecast) nodePortClash(service *object.Service) report.Reason {
	seen := map[port.Key]bool{}
	for _, p := range service.Ports {
		key := port.Key{Protocol: p.Protocol, Port: p.NodePort}
		if p.NodePort != 0 && seen[key] {
			return wording.NodePortTwice.Ports(key)
		}
		seen[key] = true
	}
	numbers := nodePortsOf(service)
	for _, number := range numbers {
		if other := f.nodePortOwner(number); other != nil && other.Ref() != service.Ref() {
			return wording.NodePortTaken.Ports(port.Key{Port: number}).Of(ledger.ServiceOwner(other))
		}
	}
	for _, number := range numbers {
		f.nodePorts[number] = service
	}
	return report.Reason{}
}

// nodePortOwner returns the live Service that will keep the node port, or else the manifest that has it, or nil.
func (f *forecast) nodePortOwner(number uint16) *object.Service {
	for _, protocol := range port.Protocols() {
		for _, live := range f.Objects.ServicesOn(port.Key{Protocol: protocol, Port: number}) {
			if !f.applied[live.Ref()] && slices.Contains(nodePortsOf(live), number) {
				return live
			}
		}
	}
	return f.nodePorts[number]
}

// nodePortsOf lists a Service's node ports in order, with that of its health check.
func nodePortsOf(service *object.Service) []uint16 {
	numbers := []uint16{service.HealthCheckPort}
	for _, p := range service.Ports {
		numbers = append(numbers, p.NodePort)
	}
	slices.Sort(numbers)
	return slices.DeleteFunc(slices.Compact(numbers), func(number uint16) bool { return number == 0 })
}
