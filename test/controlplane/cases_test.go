//go:build e2e

package controlplane

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// dice makes random cases. All share one cluster: each has ports of its own, and keeps to one
// small pool of nodes so that it often fits none of them.
type dice struct{ *rand.Rand }

type schedulingCase struct {
	holders   []holder
	candidate *corev1.Pod
}

// holder is a bound pod, and what happens to it once it is created.
type holder struct {
	pod         *corev1.Pod
	phase       corev1.PodPhase
	terminating bool
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

var (
	taintKeys = []string{"dedicated", "example.com/gpu", corev1.TaintNodeNotReady, corev1.TaintNodeUnschedulable}
	effects   = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule}
	hostIPs   = []string{"", "", "", "0.0.0.0", "::", "10.0.0.1", "10.0.0.1", "10.0.0.2", "::ffff:10.0.0.1", "fd00::1", "fd00:0::1", "127.0.0.1", "not-an-ip"}
)

func (d dice) pool(number int) (nodes []*corev1.Node) {
	for i := range 1 + d.IntN(3) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name:   fmt.Sprintf("pool%d-node%d", number, i),
			Labels: map[string]string{"pool": fmt.Sprint(number), "zone": pick(d, "a", "b"), "cores": pick(d, "2", "8", "many")},
		}}
		if d.oneIn(2) {
			node.Labels["ssd"] = ""
		}
		node.Spec.Unschedulable = d.oneIn(10)
		for _, key := range taintKeys {
			if d.oneIn(10) {
				node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: pick(d, "", "yes"), Effect: pick(d, effects...)})
			}
		}
		node.Status.Capacity = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10000")}
		nodes = append(nodes, node)
	}
	return nodes
}

func (d dice) schedulingCase(number int, pool []*corev1.Node) schedulingCase {
	base := int32(10000 + 2*number)
	c := schedulingCase{candidate: d.pod(fmt.Sprintf("case%d", number), base)}
	d.constrain(&c.candidate.Spec, pool)
	for _, node := range pool {
		for range pick(d, 0, 1, 2, 2, 2, 3) {
			pod := d.pod(fmt.Sprintf("holder%d-%d", number, len(c.holders)), base)
			pod.Spec.NodeName = node.Name
			phase := pick(d, "", "", "", "", corev1.PodRunning, corev1.PodRunning, corev1.PodUnknown, corev1.PodSucceeded, corev1.PodFailed)
			c.holders = append(c.holders, holder{pod: pod, phase: phase, terminating: d.oneIn(6)})
		}
	}
	return c
}

func (d dice) pod(name string, base int32) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	spec := &pod.Spec
	spec.HostNetwork = d.oneIn(3)
	spec.Containers = []corev1.Container{{Name: "main", Image: "none"}}
	if d.oneIn(3) {
		spec.InitContainers = []corev1.Container{{Name: "init", Image: "none"}}
		if !d.oneIn(3) {
			spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
	}
	for range 1 + d.IntN(3) {
		container := &spec.Containers[0]
		if len(spec.InitContainers) > 0 && !d.oneIn(3) {
			container = &spec.InitContainers[0]
		}
		declared := corev1.ContainerPort{
			ContainerPort: base + pick[int32](d, 0, 0, 0, 1), HostIP: pick(d, hostIPs...),
			Protocol: pick(d, "", "", "", corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP),
		}
		switch {
		case spec.HostNetwork:
			declared.HostPort = pick(d, 0, declared.ContainerPort)
		case !d.oneIn(8):
			declared.HostPort, declared.ContainerPort = declared.ContainerPort, pick(d, 80, base, base+1)
		}
		// The API server refuses a container that declares one port twice.
		repeats := slices.ContainsFunc(container.Ports, func(other corev1.ContainerPort) bool { return other.HostIP == declared.HostIP })
		if !repeats {
			container.Ports = append(container.Ports, declared)
		}
	}
	return pod
}

func (d dice) constrain(spec *corev1.PodSpec, pool []*corev1.Node) {
	spec.NodeSelector = map[string]string{"pool": pool[0].Labels["pool"]}
	if d.oneIn(6) {
		spec.NodeSelector["zone"] = pick(d, "a", "b")
	}
	for range d.IntN(4) {
		toleration := corev1.Toleration{Key: pick(d, taintKeys...), Effect: pick(d, append(effects, "", "")...)}
		if toleration.Operator = pick(d, "", corev1.TolerationOpEqual, corev1.TolerationOpExists); toleration.Operator != corev1.TolerationOpExists {
			toleration.Value = pick(d, "", "yes")
		} else if d.oneIn(3) {
			toleration.Key = ""
		}
		spec.Tolerations = append(spec.Tolerations, toleration)
	}
	var terms []corev1.NodeSelectorTerm
	switch d.IntN(6) {
	case 0:
		terms = []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{
			Key: metav1.ObjectNameField, Operator: pick(d, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn),
			Values: []string{pick(d, pool...).Name},
		}}}}
	case 1, 2:
		for range 1 + d.IntN(2) {
			var term corev1.NodeSelectorTerm
			for range pick(d, 0, 1, 1, 1, 1, 2) {
				term.MatchExpressions = append(term.MatchExpressions, pick(d, requirements...))
			}
			terms = append(terms, term)
		}
	default:
		return
	}
	spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
	}}
}

var requirements = []corev1.NodeSelectorRequirement{
	{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{"a", "c"}},
	{Key: "zone", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"a"}},
	{Key: "absent", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"a"}},
	{Key: "ssd", Operator: corev1.NodeSelectorOpExists},
	{Key: "ssd", Operator: corev1.NodeSelectorOpDoesNotExist},
	{Key: "cores", Operator: corev1.NodeSelectorOpGt, Values: []string{"4"}},
	{Key: "cores", Operator: corev1.NodeSelectorOpLt, Values: []string{"10"}},
}
