// Package testpod makes pods as an API server returns them, for tests and benchmarks of scale.
package testpod

import (
	_ "embed" // For the sample.
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// PerNode is the density of a cluster at Kubernetes' limits of 150,000 pods and 5,000 nodes.
const PerNode = 30

//go:embed pod.yaml
var sampleYAML []byte

var sample = sync.OnceValue(func() *corev1.Pod {
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict(sampleYAML, &pod); err != nil {
		panic(err)
	}
	return &pod
})

// Numbered returns a running pod. Of the pods on each node, three are on the host network and one
// has a hostPort.
func Numbered(number int) *corev1.Pod {
	pod := sample().DeepCopy()
	owner := fmt.Sprintf("app%d-%s", number/20, pod.Labels["pod-template-hash"])
	pod.Namespace, pod.Name = fmt.Sprintf("team%d", number/500), fmt.Sprintf("%s-%06d", owner, number)
	pod.UID = types.UID(fmt.Sprintf("%08x-0000-4000-8000-000000000000", number))
	pod.OwnerReferences[0].Name = owner
	pod.Spec.NodeName = fmt.Sprintf("node-%d.cluster.internal", number/PerNode)
	pod.Spec.HostNetwork = number%PerNode < 3
	if declared := &pod.Spec.Containers[0].Ports[0]; number%PerNode < 4 {
		declared.ContainerPort += int32(number % PerNode)
		declared.HostPort = declared.ContainerPort
	}
	pod.Status.ContainerStatuses[0].ContainerID = fmt.Sprintf("containerd://%064x", number)
	return pod
}
