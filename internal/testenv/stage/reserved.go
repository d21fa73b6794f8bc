package stage

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/model/object"
)

// Reserve adds a placeholder for TCP ports, as the chart makes it.
func (c *Cluster) Reserve(reason, node string, ports ...uint16) *object.Pod {
	pod := c.HostPod(fmt.Sprint("placeholder-", ports[0]), node, ports...)
	pod.Namespace, pod.Workload.Namespace, pod.Workload.Kind = "portdrift", "portdrift", object.KindDaemonSet
	pod.Reserved, pod.Priority, pod.NeverPreempts = reason, 1_000_000_000, true
	return pod
}

// Unschedule makes a pod one that is pinned to its node as a DaemonSet's is, and that the scheduler refuses.
func Unschedule(pod *object.Pod, message string) *object.Pod {
	pod.Placement.Affinity = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.Node}},
	}}}}
	pod.Node, pod.Phase, pod.Ready, pod.Containers, pod.IPs = "", corev1.PodPending, false, nil, nil
	pod.Stuck = &object.Stuck{Cause: object.Unschedulable, Message: message}
	return pod
}
