package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
)

// OwnerKind says what sort of thing an Owner is.
type OwnerKind string

// The kinds of owner.
const (
	OwnerPod       OwnerKind = "pod"
	OwnerUnit      OwnerKind = "unit"
	OwnerProcess   OwnerKind = "process"
	OwnerContainer OwnerKind = "container"
	OwnerService   OwnerKind = "service"
	OwnerKernel    OwnerKind = "kernel"
	OwnerUnknown   OwnerKind = "unknown"
	// OwnerRule is a NAT rule of no pod or container. Its Name is its writer, or else "TABLE/CHAIN".
	OwnerRule OwnerKind = "rule"
)

// OwnerKinds lists every kind of owner.
func OwnerKinds() []OwnerKind {
	return []OwnerKind{OwnerPod, OwnerUnit, OwnerProcess, OwnerContainer, OwnerService, OwnerKernel, OwnerUnknown, OwnerRule}
}

// Owner is someone that a person can act on.
type Owner struct {
	Kind      OwnerKind `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	// Name is that of the pod, unit, process, container, Service or network device.
	Name      string `json:"name,omitempty"`
	Container string `json:"container,omitempty"`
	// Workload is "Kind/name".
	Workload string `json:"workload,omitempty"`
	Unit     string `json:"unit,omitempty"`
	Process  string `json:"process,omitempty"`
	PID      int32  `json:"pid,omitempty"`
	// Service is "namespace/name" of the LoadBalancer Service for which k3s runs this pod.
	Service string `json:"service,omitempty"`
	// Engine is what runs a container that publishes a port through portmap, outside Kubernetes.
	Engine port.Engine `json:"engine,omitempty"`
}

// String names the owner in a sentence.
func (o Owner) String() string {
	switch o.Kind {
	case OwnerPod:
		if o.Name == "" && o.Workload != "" {
			return o.Workload + " in " + o.Namespace
		}
		if o.Service != "" {
			return fmt.Sprintf("pod %s (for Service %s)", o.qualified(o.Name), o.Service)
		}
		return "pod " + o.qualified(cmp.Or(o.Name, "(unnamed)"))
	case OwnerUnit:
		return o.Name
	case OwnerService:
		return "Service " + o.qualified(o.Name)
	case OwnerProcess:
		return "process " + o.Name
	case OwnerContainer:
		if o.Engine == port.Nomad {
			return "the Nomad allocation " + o.Name
		}
		if o.Engine != "" {
			return fmt.Sprintf("the %s container %s", o.Engine, o.Name)
		}
		// Behind a port that Docker publishes, only the container's address is known.
		if strings.Contains(o.Name, ":") {
			return "the Docker container at " + o.Name
		}
		return "container " + o.Name + " (outside Kubernetes)"
	case OwnerRule:
		if strings.Contains(o.Name, "/") {
			return "a NAT rule in " + o.Name
		}
		return "a NAT rule of " + o.Name
	case OwnerKernel:
		if o.Name == "" {
			return "the kernel"
		}
		return "the kernel (device " + o.Name + ")"
	default:
		return "an unknown owner"
	}
}

// Stable names the owner in a way that outlasts its restarts and is the same on every node: a
// workload rather than its pod, and never a pid.
func (o Owner) Stable() string {
	switch {
	case o.Workload != "":
		return o.qualified(o.Workload)
	case o.Kind == OwnerPod && o.Namespace == "":
		// A pod that the API does not know has only its UID for a name.
		return "pod/" + cmp.Or(o.Process, "unknown")
	case o.Kind == OwnerPod:
		return o.qualified("Pod/" + o.Name)
	case o.Kind == OwnerService:
		return o.qualified("Service/" + o.Name)
	case o.Kind == OwnerUnit:
		return o.Name
	case o.Kind == OwnerContainer:
		return "container/" + cmp.Or(string(o.Engine), o.Process, o.Name)
	case o.Name == "":
		return string(o.Kind)
	default:
		return string(o.Kind) + "/" + o.Name
	}
}

// IsPod reports whether the owner is that pod.
func (o Owner) IsPod(namespace, name string) bool {
	return o.Kind == OwnerPod && o.Namespace == namespace && o.Name == name
}

// In reports whether the owner is in the namespace, or runs for a Service that is.
func (o Owner) In(namespace string) bool {
	serviceNamespace, _, hasService := strings.Cut(o.Service, "/")
	return o.Namespace == namespace || hasService && serviceNamespace == namespace
}

func (o Owner) qualified(name string) string {
	if o.Namespace == "" {
		return name
	}
	return o.Namespace + "/" + name
}
