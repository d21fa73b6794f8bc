package explain

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
)

const (
	enableLabel = "svccontroller.k3s.cattle.io/enablelb"
	poolLabel   = "svccontroller.k3s.cattle.io/lbpool"
)

// serviceLB is the load balancer that k3s bundles.
type serviceLB struct {
	k3s, active bool
	// labelled means that it uses only the nodes that have opted in.
	labelled bool
}

// serviceLB takes it to be active where it runs pods, and on k3s until a LoadBalancer Service
// without any shows that it is disabled.
func (s selection) serviceLB() serviceLB {
	var lb serviceLB
	for node := range s.Objects.Nodes() {
		_, labelled := node.Labels[enableLabel]
		lb.k3s, lb.labelled = lb.k3s || strings.Contains(node.KubeletVersion, "k3s"), lb.labelled || labelled
	}
	lb.active = lb.k3s
	for service := range s.Objects.Services() {
		lb.active = lb.active && !isBalanced(service)
	}
	for pod := range s.Objects.Pods() {
		lb.active = lb.active || pod.Balances != nil
	}
	return lb
}

func isBalanced(service *object.Service) bool {
	return service.Type == corev1.ServiceTypeLoadBalancer && service.BalancerClass == ""
}

// podsFor returns the DaemonSet that k3s would make for the Service, or nil.
func (lb serviceLB) podsFor(service *object.Service) *object.Workload {
	if !lb.active || !isBalanced(service) {
		return nil
	}
	workload := &object.Workload{Ref: object.Ref{Kind: object.KindDaemonSet, Namespace: "kube-system", Name: "svclb-" + service.Name}}
	for _, p := range service.Ports {
		workload.Claims = append(workload.Claims, port.Claim{Key: port.Key{Protocol: p.Protocol, Port: p.Port}, ContainerPort: p.Port})
	}
	for _, key := range []string{
		"node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane", "CriticalAddonsOnly",
		corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure,
	} {
		workload.Placement.Tolerations = append(workload.Placement.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	if lb.labelled {
		workload.Placement.NodeSelector = map[string]string{enableLabel: "true"}
		if service.BalancerPool != "" {
			workload.Placement.NodeSelector[poolLabel] = service.BalancerPool
		}
	}
	return workload
}
