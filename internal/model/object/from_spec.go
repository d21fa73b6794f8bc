package object

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/port"
)

// claimsOf does the API server's defaulting itself, since templates and manifests have had none.
func claimsOf(spec *corev1.PodSpec) (claims []port.Claim) {
	add := func(container *corev1.Container, sidecar bool) {
		for _, declared := range container.Ports {
			number := portNumber(declared.HostPort)
			if number == 0 && spec.HostNetwork {
				number = portNumber(declared.ContainerPort)
			}
			if number != 0 {
				claims = append(claims, port.Claim{
					Key:    port.Key{Protocol: protocolOf(declared.Protocol), Port: number},
					HostIP: intern(declared.HostIP), ContainerPort: portNumber(declared.ContainerPort),
					Container: intern(container.Name), Sidecar: sidecar,
				})
			}
		}
	}
	for i := range spec.InitContainers {
		if policy := spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			add(&spec.InitContainers[i], true)
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i], false)
	}
	return claims
}

func containerPortsOf(spec *corev1.PodSpec) port.KeyList {
	var keys []port.Key
	for i := range spec.Containers {
		for _, declared := range spec.Containers[i].Ports {
			keys = append(keys, port.Key{Protocol: protocolOf(declared.Protocol), Port: portNumber(declared.ContainerPort)})
		}
	}
	return intern(port.ListKeys(keys...))
}

// portNumber is zero for a number that is no port.
func portNumber(number int32) uint16 {
	if number < 0 || number > math.MaxUint16 {
		return 0
	}
	return uint16(number)
}

func protocolOf(protocol corev1.Protocol) port.Protocol {
	return intern(cmp.Or(port.Protocol(protocol), port.TCP))
}

func priorityOf(spec *corev1.PodSpec) int32 {
	switch {
	case spec.Priority != nil:
		return *spec.Priority
	case spec.PriorityClassName == "system-node-critical":
		return 2_000_001_000
	case spec.PriorityClassName == "system-cluster-critical":
		return 2_000_000_000
	}
	return 0
}

func placementOf(annotations map[string]string, spec *corev1.PodSpec) Placement {
	placement := Placement{NodeSelector: internMap(spec.NodeSelector)}
	_, placement.AnnotatedTolerations = annotations[corev1.TolerationsAnnotationKey]
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		placement.Affinity = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.DeepCopy()
	}
	placement.Tolerations = slices.Grow(placement.Tolerations, len(spec.Tolerations))
	for _, t := range spec.Tolerations {
		// tolerationSeconds affects eviction, and not scheduling.
		placement.Tolerations = append(placement.Tolerations, corev1.Toleration{
			Key: intern(t.Key), Operator: intern(t.Operator), Value: intern(t.Value), Effect: intern(t.Effect),
		})
	}
	return placement
}

func internMap(in map[string]string) map[string]string {
	if len(in) == 0 {
		return nil
	}
	out := make(map[string]string, len(in))
	for key, value := range in {
		out[intern(key)] = intern(value)
	}
	return out
}
