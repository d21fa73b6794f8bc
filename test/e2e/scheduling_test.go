//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/portdrift/portdrift/internal/model/report"
)

func schedulingConflict(node string, number uint16, victim, holder string, says ...string) finding {
	return finding{
		kind: report.SchedulingConflict, severity: report.Critical, node: node, port: number,
		subject: victim, holders: []string{holder}, says: says,
	}
}

// label puts a label on the node until the test ends.
func label(t *testing.T, node, key, value string) {
	kubectl(t, "label", "node", node, key+"="+value)
	t.Cleanup(func() { kubectl(t, "label", "node", node, key+"-") })
}

// taint puts a taint on the node until the test ends.
func taint(t *testing.T, node, taint string) {
	kubectl(t, "taint", "node", node, taint)
	t.Cleanup(func() { kubectl(t, "taint", "node", node, taint+"-") })
}

const k3sLabel = "svccontroller.k3s.cattle.io/"

// loadBalancer is a Service, and the DaemonSet that k3s would make for it.
func (s *scene) loadBalancer(name, uid string, numbers ...int32) (*corev1.Service, *appsv1.DaemonSet) {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
	svclb := app{name: "svclb-" + name + "-" + uid}.daemonSet()
	pod := &svclb.Spec.Template
	pod.Labels[k3sLabel+"svcname"], pod.Labels[k3sLabel+"svcnamespace"] = name, s.namespace
	pod.Spec.NodeSelector = map[string]string{k3sLabel + "enablelb": "true"}
	pod.Spec.Containers = nil
	for _, number := range numbers {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("tcp-", number), Port: number})
		klipper := app{name: fmt.Sprint("lb-tcp-", number), ports: []corev1.ContainerPort{{HostPort: number, ContainerPort: number}}}
		pod.Spec.Containers = append(pod.Spec.Containers, klipper.container())
	}
	return service, svclb
}

func TestSecondLoadBalancerOnK3s(t *testing.T) {
	t.Parallel()
	label(t, node2, k3sLabel+"enablelb", "true")
	s := newScene(t, "k3s", 80, 443, 15020, 15029, 15030, 15031, 15032, 15443, 31400)
	traefik, traefikPods := s.loadBalancer("traefik", "1a2b3c4d", 80, 443)
	istio, istioPods := s.loadBalancer("istio-ingressgateway", "5e6f7a8b", 15020, 80, 443, 15029, 15030, 15031, 15032, 15443, 31400)
	s.apply(traefik, traefikPods)
	holder := s.running(traefikPods.Name, node2)
	want := blocked(node2, report.CauseScheduling, s.own("DaemonSet/"+traefikPods.Name), `\b80\b`, `\b443\b`, "Service k3s/traefik")
	s.check(want, istio)

	s.apply(istio, istioPods)
	pending := s.pending(istioPods.Name, noFreePorts)
	conflict := func(number uint16) finding {
		return schedulingConflict(node2, number, s.own("DaemonSet/"+istioPods.Name), s.own("DaemonSet/"+traefikPods.Name),
			holder.Name, "Service k3s/traefik", "Service k3s/istio-ingressgateway")
	}
	s.drift(conflict(80), conflict(443))
	s.whyOf(want, "pod/"+pending.Name)
	s.whyOf(want, "svc/istio-ingressgateway")
}

func TestContainerPortCountsOnTheHostNetwork(t *testing.T) {
	t.Parallel()
	s := newScene(t, "kafka", 9092)
	first := hostNetworkApp("kafka-a", "", 9092).deployment()
	first.Spec.Replicas = new(int32(2))
	s.apply(first)
	holder := s.running("kafka-a", node2)
	s.running("kafka-a", node1)
	second := hostNetworkApp("kafka-b", node2, 9092).deployment()
	want := blocked(node2, report.CauseScheduling, s.own("Deployment/kafka-a"), holder.Name, "containerPort")
	s.check(want, second)

	s.apply(second)
	pending := s.pending("kafka-b", noFreePorts)
	s.drift(schedulingConflict(node2, 9092, s.own("Deployment/kafka-b"), s.own("Deployment/kafka-a"), holder.Name))
	s.whyOf(want, "deploy/kafka-b")
	s.whyOf(want, "pod/"+pending.Name)
	s.whyOf(answer{verdict: report.Blocked, says: []string{"kafka-b", "9092"}}, podCondition(pending, corev1.PodScheduled).Message)
}

func TestTwoExportersClaimOnePort(t *testing.T) {
	t.Parallel()
	first, s := newScene(t, "observability"), newScene(t, "team-a", 9100)
	first.apply(hostNetworkApp("node-exporter", "", 9100).daemonSet())
	holders := []string{first.running("node-exporter", node1).Name, first.running("node-exporter", node2).Name}
	holder := first.own("DaemonSet/node-exporter")
	second := hostPortApp("host-metrics", "", 9100).daemonSet()
	s.check(blocked("", report.CauseScheduling, holder, "9100"), second)
	// An upgrade does not conflict with the pods that it replaces.
	first.check(free, hostNetworkApp("node-exporter", "", 9100).with("-drain=1ms").daemonSet())

	s.apply(second)
	s.pending("host-metrics", noFreePorts)
	for i, got := range s.drift(schedulingConflict("", 9100, s.own("DaemonSet/host-metrics"), holder).onEveryNode()...) {
		if got.Holders[0].Name != holders[i] {
			t.Errorf("on %s the holder is %+v, want pod %s", got.Node, got.Holders[0], holders[i])
		}
	}
	s.whyOf(blocked("", report.CauseScheduling, holder, "9100"), "ds/host-metrics")
	for _, event := range s.awaitEvents() {
		if strings.Contains(event.Message, "node-exporter") {
			t.Errorf("an Event names another namespace's pod: %s", event.Message)
		}
	}
}

func (s *scene) awaitEvents() (events []corev1.Event) {
	s.t.Helper()
	eventually(s.t, "an Event", func() (err error) {
		if events, err = s.events(); len(events) == 0 {
			return errors.Join(err, errors.New("portdrift has written none"))
		}
		return nil
	})
	return events
}

func TestSurgeWaitsForItsOwnOldPod(t *testing.T) {
	t.Parallel()
	for workload, build := range map[string]struct {
		number uint16
		object func(app) manifest
	}{
		"DaemonSet/edge": {8020, func(a app) manifest {
			set := a.daemonSet()
			set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))}
			return set
		}},
		// One replica may surge by one and lose none, by default.
		"Deployment/edge": {8021, func(a app) manifest { return a.deployment() }},
	} {
		kind := strings.ToLower(strings.TrimSuffix(workload, "/edge"))
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, "surge-"+kind, build.number)
			edge := hostPortApp("edge", node1, int32(build.number))
			s.apply(build.object(edge))
			s.running("edge", node1)
			next := build.object(edge.with("-drain=1ms"))
			stuck := blocked(node1, report.CauseScheduling, s.own(workload), "old|previous|earlier", "maxSurge")
			s.check(stuck, next)

			s.apply(next)
			s.pending("edge", noFreePorts)
			s.drift(schedulingConflict(node1, build.number, s.own(workload), s.own(workload), stuck.says...))
			stuck.says = append(stuck.says, "waiting (will not|won't|does not) help")
			s.whyOf(stuck, kind+"/edge")
		})
	}
}

func TestKubeletRejectsPodAfterPod(t *testing.T) {
	t.Parallel()
	s := newScene(t, "rejected", 8022)
	// The quota ends the storm, which would otherwise take the processors from the other tests.
	const pods = 20
	s.apply(hostPortApp("holder", node2, 8022).pod(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "storm"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"count/pods": *resource.NewQuantity(pods+2, resource.DecimalSI)}},
	})
	s.running("holder", node2)
	// When the kubelet rejects a pod that went past the scheduler, the scheduler forgets the claim of the holder too.
	web := hostPortApp("web", node2, 8022).deployment()
	pinned := hostPortApp("pinned", "", 8022).pod()
	pinned.Spec.NodeName = node2
	s.apply(pinned)
	awaitPod(t, s.namespace, "app=pinned", node2, func(pod *corev1.Pod) bool { return pod.Status.Reason == "NodePorts" })
	kubectl(t, "delete", "pod", "-n", s.namespace, "pinned")
	s.apply(web)
	eventually(t, "the storm", func() error {
		if failed, err := findPods(s.namespace, "app=web", node2); len(failed) < pods {
			return errors.Join(err, fmt.Errorf("only %d pods so far", len(failed)))
		}
		return nil
	})

	conflict := schedulingConflict(node2, 8022, s.own("Deployment/web"), s.own("Pod/holder"), "kubelet", "holder")
	s.drift(conflict)
	s.whyOf(blocked(node2, report.CauseScheduling, s.own("Pod/holder")), "deploy/web")
	s.steady(conflict)
	if events := s.awaitEvents(); len(events) != 1 || !strings.Contains(events[0].Message, "holder") {
		t.Errorf("want one Event that names the holder, got %v", events)
	}
}

func TestTaintKeepsAJobPending(t *testing.T) {
	s := newScene(t, "taints")
	for _, node := range nodes {
		taint(t, node, "CriticalAddonsOnly=true:NoExecute")
	}
	// Even a new agent must get past the taint.
	kubectl(t, "delete", "pod", "-n", releaseNamespace, agentPod(t, node2).Name)
	install := app{name: "helm-install"}
	job := &batchv1.Job{ObjectMeta: install.meta(), Spec: batchv1.JobSpec{Template: install.template()}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	s.apply(job)
	pending := s.pending("helm-install", "untolerated taint")
	must(t, awaitRelease())

	tainted := nodeAnswer{verdict: report.NotPorts, cause: report.CauseTaint}
	want := answer{
		verdict: report.NotPorts, on: map[string]nodeAnswer{node1: tainted, node2: tainted},
		says: []string{"CriticalAddonsOnly=true:NoExecute", `toleration.*key"?: "?CriticalAddonsOnly`},
	}
	s.whyOf(want, "job/helm-install")
	s.whyOf(want, "pod/"+pending.Name)
	s.check(want, job)
}

func TestPodSelectsTheMasterWithoutAToleration(t *testing.T) {
	const master = "node-role.kubernetes.io/master"
	label(t, node1, master, "")
	taint(t, node1, master+":NoSchedule")
	s := newScene(t, "master")
	plain, annotated := app{name: "plain"}.pod(), app{name: "annotated"}.pod()
	plain.Spec.NodeSelector = map[string]string{master: ""}
	annotated.Spec.NodeSelector = plain.Spec.NodeSelector
	annotated.Annotations = map[string]string{"scheduler.alpha.kubernetes.io/tolerations": `[{"key": "` + master + `", "effect": "NoSchedule"}]`}
	s.apply(plain, annotated)
	s.pending("plain", "untolerated taint")
	s.pending("annotated", "untolerated taint")

	want := answer{verdict: report.NotPorts, says: []string{master + ":NoSchedule", "toleration"}, on: map[string]nodeAnswer{
		node1: {verdict: report.NotPorts, cause: report.CauseTaint},
		node2: {verdict: report.NotPorts, cause: report.CauseSelector},
	}}
	s.whyOf(want, "pod/plain")
	want.says = append(want.says, "scheduler.alpha.kubernetes.io/tolerations", "ignore")
	s.whyOf(want, "pod/annotated")
	s.check(want, annotated)
}
