//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/portdrift/portdrift/internal/model/report"
)

func TestServicesWithoutEndpoints(t *testing.T) {
	t.Parallel()
	servicesWithoutEndpoints(t, "iptables", node1, 30050)
}

// It runs alone, because it gives a node another address.
func TestLoadBalancerOnAVirtualAddress(t *testing.T) {
	const virtual, number, nodePort = "10.213.0.200", 8252, 30059
	s := newScenario(t, "virtual", number, nodePort)
	service := nodePortService("web", nodePort)
	service.Spec.Type, service.Spec.ExternalTrafficPolicy = corev1.ServiceTypeLoadBalancer, corev1.ServiceExternalTrafficPolicyLocal
	service.Spec.Ports[0].Port = number
	s.apply(hostPortApp("web", node1, 0).undeclared().pod(), service)
	kubectl(t, "patch", "-n", s.namespace, "svc/web", "--subresource=status", "--type=merge", "-p",
		`{"status": {"loadBalancer": {"ingress": [{"ip": "`+virtual+`"}]}}}`)
	runOn(t, node1, "ip address add "+virtual+"/32 dev eth0")
	s.cleanUpOn(node1, "ip address delete "+virtual+"/32 dev eth0")
	s.awaitAnswerAt(virtual, number, "web")

	s.expectWhyObject(delivered(node1, report.StepPod), "svc/web")
	for _, target := range []string{fmt.Sprint(virtual, ":", number), fmt.Sprint(nodePort)} {
		if got := s.expectWhy(inUse(node1, report.StepPod), target); strings.Contains(got.Summary, "Nothing takes") {
			t.Errorf("about %s: %s", target, got.Summary)
		}
	}

	t.Log("daemons have the same port on the nodes' own addresses")
	for _, node := range nodes {
		s.startDaemon(node, "bystander", anyIPv4(number))
	}
	s.awaitResponse(node2, number, "bystander")
	s.awaitAnswerAt(virtual, number, "web")
	s.expectWhy(inUse(node1, report.StepPod, "^In use on node1: the external address of Service virtual/web"), fmt.Sprint(virtual, ":", number))
}

// servicesWithoutEndpoints takes four node ports from the first. The node's kube-proxy must be in that mode, and the
// pods are on node2.
func servicesWithoutEndpoints(t *testing.T, mode, node string, first int32) {
	s := newScenario(t, "endpoints-"+mode)
	typo, unready, mistargeted, local := nodePortService("typo", first), nodePortService("unready", first+1),
		nodePortService("mistargeted", first+2), nodePortService("local", first+3)
	shop := hostPortApp("shop", node2, 0).undeclared()
	typo.Spec.Selector = map[string]string{"app": "shpo"}
	mistargeted.Spec.Selector, mistargeted.Spec.Ports[0].TargetPort = shop.meta().Labels, intstr.FromInt32(80)
	local.Spec.Selector, local.Spec.ExternalTrafficPolicy = shop.meta().Labels, corev1.ServiceExternalTrafficPolicyLocal
	probed := hostPortApp("unready", node2, 0).undeclared()
	misprobed := probed.deployment()
	probe := &corev1.Probe{PeriodSeconds: 1}
	probe.TCPSocket = &corev1.TCPSocketAction{Port: intstr.FromInt32(81)}
	misprobed.Spec.Template.Spec.Containers[0].ReadinessProbe = probe
	s.apply(shop.pod(), misprobed, typo, unready, mistargeted, local)
	running := awaitPod(t, s.namespace, "app=unready", node2, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	s.awaitPodResponse(running.Status.PodIP+":8000", "unready")
	s.awaitResponse(node2, first+3, "shop")

	diagnose := func(service *corev1.Service, step report.StepKind, pattern string) report.Answer {
		number := service.Spec.Ports[0].NodePort
		s.awaitNoResponse(node, number)
		want := lost(node, report.CauseEndpoints, step, pattern)
		s.expectWhyPort(want, number)
		return s.expectWhyObject(want, "svc/"+service.Name)
	}
	got := diagnose(typo, report.StepService, "its selector app=shpo matches no pod")
	// IPVS has no rule for a Service without endpoints.
	if mode != "ipvs" {
		s.expectWhyLocal(lost(node, report.CauseEndpoints, report.StepService, "no endpoints"), first)
	}
	s.noError(mentions(run(t, "sh", "-ec", s.commandsOf(got)[0]), "app=shop"))
	typo.Spec.Selector = shop.meta().Labels

	got = diagnose(unready, report.StepService, "no endpoint of .* is ready")
	s.noError(mentions(run(t, "sh", "-ec", s.commandsOf(got)[0]), "Readiness probe failed"))

	got = diagnose(mistargeted, report.StepPod, `nothing in pod \S+/shop listens`)
	mistargeted.Spec.Ports[0].TargetPort = intstr.Parse(s.parseAnswer(got, `(?s)only on TCP \S+:(\d+).*set the targetPort`))

	got = diagnose(local, report.StepService, "no endpoint on this node, only on node2")
	local.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicy(s.parseAnswer(got, `set externalTrafficPolicy: (\w+)`))

	s.apply(probed.deployment(), typo, mistargeted, local)
	for service, name := range map[*corev1.Service]string{typo: "shop", unready: "unready", mistargeted: "shop", local: "shop"} {
		s.awaitResponse(node, service.Spec.Ports[0].NodePort, name)
		s.expectWhyObject(delivered(node, report.StepPod), "svc/"+service.Name)
	}
}
