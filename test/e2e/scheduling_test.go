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

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/report"
)

func schedulingConflict(node string, number uint16, victim, holder string, patterns ...string) finding {
	return finding{
		kind: drift.SchedulingConflict, severity: report.Critical, node: node, port: number,
		subject: victim, holders: []string{holder}, patterns: patterns,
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
func (s *scenario) loadBalancer(name, uid string, numbers ...int32) (*corev1.Service, *appsv1.DaemonSet) {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer},
	}
	svclb := app{name: "svclb-" + name + "-" + uid}.daemonSet()
	pod := &svclb.Spec.Template
	pod.Labels[k3sLabel+"svcname"], pod.Labels[k3sLabel+"svcnamespace"] = name, s.namespace
	pod.Spec.NodeSelector = map[string]string{k3sLabel + "enablelb": "true"}
	pod.Spec.Containers, pod.Spec.PriorityClassName = nil, "system-node-critical"
	for _, number := range numbers {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("tcp-", number), Port: number})
		klipper := app{
			name:  fmt.Sprint("lb-tcp-", number),
			ports: []corev1.ContainerPort{{HostPort: number, ContainerPort: number}},
		}
		pod.Spec.Containers = append(pod.Spec.Containers, klipper.container())
	}
	return service, svclb
}

func TestSecondLoadBalancerOnK3s(t *testing.T) {
	t.Parallel()
	label(t, node2, k3sLabel+"enablelb", "true")
	s := newScenario(t, "k3s", 80, 443, 15020, 15029, 15030, 15031, 15032, 15443, 31400, 8072)
	traefik, traefikPods := s.loadBalancer("traefik", "1a2b3c4d", 80, 443)
	istio, istioPods := s.loadBalancer("istio-ingressgateway", "5e6f7a8b", 15020, 80, 443, 15029, 15030, 15031, 15032, 15443, 31400)
	s.apply(traefik, traefikPods)
	holder := s.awaitRunning(traefikPods.Name, node2)
	want := blocked(node2, report.CauseScheduling, s.qualify("DaemonSet/"+traefikPods.Name), `\b80\b`, `\b443\b`,
		"Service k3s/traefik")
	s.expectCheck(want, istio)

	s.apply(istio, istioPods)
	pending := s.awaitUnschedulable(istioPods.Name, noFreePorts)
	conflict := func(number uint16) finding {
		return schedulingConflict(node2, number, s.qualify("DaemonSet/"+istioPods.Name), s.qualify("DaemonSet/"+traefikPods.Name),
			holder.Name, "Service k3s/traefik", "Service k3s/istio-ingressgateway")
	}
	s.awaitFindings(conflict(80), conflict(443))
	s.expectWhyObject(want, "pod/"+pending.Name)
	s.expectWhyObject(want, "svc/istio-ingressgateway")

	t.Log("an ordinary holder is evicted")
	s.apply(hostPortApp("web", node2, 8072).pod())
	s.awaitRunning("web", node2)
	shop, shopPods := s.loadBalancer("shop", "9c0d1e2f", 8072)
	s.expectCheck(blocked(node2, report.CauseScheduling, s.qualify("Pod/web"), "would evict pod k3s/web"), shop)
	s.apply(shop, shopPods)
	s.awaitRunning(shopPods.Name, node2)
	if left, err := findPods(s.namespace, "app=web", node2); err != nil || len(left) > 0 {
		t.Errorf("the holder was not evicted: %d pods, %v", len(left), err)
	}
}

func TestAProbeRevealsAPortThatTheSchedulerMisses(t *testing.T) {
	t.Parallel()
	const number = 8071
	s := newScenario(t, "probed", number)
	s.startDaemon(node1, "monitor", anyIPv4(number))
	router := hostNetworkApp("router", "", number).undeclared()
	everywhere, anywhere := router.daemonSet(), router.deployment()
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(number)}}}
	everywhere.Spec.Template.Spec.Containers[0].LivenessProbe = probe
	anywhere.Spec.Template.Spec.Containers[0].LivenessProbe = probe
	held := blocked(node1, report.CauseBind, "monitor.service", "8071")
	s.expectCheck(held, everywhere)
	s.expectRisk(held, anywhere)
	s.expectRisk(held, hostNetworkApp("declared", "", number).deployment())

	s.apply(everywhere)
	s.awaitCrash("router", node1, addressInUse)
	s.awaitResponse(node2, number, "router")
	s.expectCheck(free, everywhere, "--strict", "--node", node2)
}

func TestContainerPortCountsOnTheHostNetwork(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "kafka", 9092)
	first := hostNetworkApp("kafka-a", "", 9092).deployment()
	first.Spec.Replicas = new(int32(2))
	s.apply(first)
	holder := s.awaitRunning("kafka-a", node2)
	s.awaitRunning("kafka-a", node1)
	second := hostNetworkApp("kafka-b", node2, 9092).deployment()
	want := blocked(node2, report.CauseScheduling, s.qualify("Deployment/kafka-a"), holder.Name, "containerPort")
	s.expectCheck(want, second)

	s.apply(second)
	pending := s.awaitUnschedulable("kafka-b", noFreePorts)
	s.awaitFindings(schedulingConflict(node2, 9092, s.qualify("Deployment/kafka-b"), s.qualify("Deployment/kafka-a"), holder.Name))
	s.expectWhyObject(want, "deploy/kafka-b")
	s.expectWhyObject(want, "pod/"+pending.Name)
	s.expectWhyObject(answer{verdict: report.Blocked, patterns: []string{"kafka-b", "9092"}},
		podCondition(pending, corev1.PodScheduled).Message)
}

func TestTwoExportersClaimOnePort(t *testing.T) {
	t.Parallel()
	first, s := newScenario(t, "observability"), newScenario(t, "team-a", 9100)
	first.apply(hostNetworkApp("node-exporter", "", 9100).daemonSet())
	holders := []string{first.awaitRunning("node-exporter", node1).Name, first.awaitRunning("node-exporter", node2).Name}
	holder := first.qualify("DaemonSet/node-exporter")
	second := hostPortApp("host-metrics", "", 9100).daemonSet()
	s.expectCheck(blocked("", report.CauseScheduling, holder, "9100"), second)
	// An upgrade does not conflict with the pods that it replaces.
	first.expectCheck(free, hostNetworkApp("node-exporter", "", 9100).with("-drain=1ms").daemonSet())

	s.apply(second)
	s.awaitUnschedulable("host-metrics", noFreePorts)
	for i, got := range s.awaitFindings(schedulingConflict("", 9100, s.qualify("DaemonSet/host-metrics"), holder).onEveryNode()...) {
		if got.Holders[0].Name != holders[i] {
			t.Errorf("on %s the holder is %+v, want pod %s", got.Node, got.Holders[0], holders[i])
		}
	}
	s.expectWhyObject(blocked("", report.CauseScheduling, holder, "9100"), "ds/host-metrics")
	for _, event := range s.awaitEvents() {
		if strings.Contains(event.Message, "node-exporter") {
			t.Errorf("an Event names another namespace's pod: %s", event.Message)
		}
	}
}

func (s *scenario) awaitEvents() (events []corev1.Event) {
	s.t.Helper()
	eventually(s.t, "an Event", func() (err error) {
		events, err = s.events()
		if len(events) == 0 {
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
			set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{
				MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0)),
			}
			return set
		}},
		// One replica may surge by one and lose none, by default.
		"Deployment/edge": {8021, func(a app) manifest { return a.deployment() }},
	} {
		kind := strings.ToLower(strings.TrimSuffix(workload, "/edge"))
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, "surge-"+kind, build.number)
			edge := hostPortApp("edge", node1, int32(build.number))
			s.apply(build.object(edge))
			s.awaitRunning("edge", node1)
			next := build.object(edge.with("-drain=1ms"))
			stuck := blocked(node1, report.CauseScheduling, s.qualify(workload), "old|previous|earlier", "maxSurge")
			// Only its arguments differ, which check does not know of a live pod.
			s.expectRisk(stuck, next)
			s.expectCheck(stuck, build.object(hostNetworkApp("edge", node1, int32(build.number))))

			s.apply(next)
			s.awaitUnschedulable("edge", noFreePorts)
			s.awaitFindings(schedulingConflict(node1, build.number, s.qualify(workload), s.qualify(workload), stuck.patterns...))
			stuck.patterns = append(stuck.patterns, "waiting (will not|won't|does not) help")
			s.expectWhyObject(stuck, kind+"/edge")
		})
	}
}

func TestKubeletRejectsPodAfterPod(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "rejected", 8022)
	// The quota limits the rejected pods, whose creation would otherwise take the CPU from other tests.
	const pods = 20
	s.apply(hostPortApp("holder", node2, 8022).pod(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "storm"},
		Spec: corev1.ResourceQuotaSpec{
			Hard: corev1.ResourceList{"count/pods": *resource.NewQuantity(pods+2, resource.DecimalSI)},
		},
	})
	s.awaitRunning("holder", node2)
	// When the kubelet rejects a pod that went past the scheduler, the scheduler forgets the claim of the holder too.
	web := hostPortApp("web", node2, 8022).deployment()
	pinned := hostPortApp("pinned", "", 8022).pod()
	pinned.Spec.NodeName = node2
	s.apply(pinned)
	awaitPod(t, s.namespace, "app=pinned", node2, func(pod *corev1.Pod) bool { return pod.Status.Reason == "NodePorts" })
	kubectl(t, "delete", "pod", "-n", s.namespace, "pinned")
	s.apply(web)
	eventually(t, "the rejected pods to reach the quota", func() error {
		if failed, err := findPods(s.namespace, "app=web", node2); len(failed) < pods {
			return errors.Join(err, fmt.Errorf("only %d pods so far", len(failed)))
		}
		return nil
	})

	conflict := schedulingConflict(node2, 8022, s.qualify("Deployment/web"), s.qualify("Pod/holder"), "kubelet", "holder")
	s.awaitFindings(conflict)
	s.expectWhyObject(blocked(node2, report.CauseScheduling, s.qualify("Pod/holder")), "deploy/web")
	s.expectStableFindings(conflict)
	if events := s.awaitEvents(); len(events) != 1 || !strings.Contains(events[0].Message, "holder") {
		t.Errorf("want one Event that names the holder, got %v", events)
	}
}

func TestTaintKeepsAJobPending(t *testing.T) {
	s := newScenario(t, "taints")
	for _, node := range nodes {
		taint(t, node, "CriticalAddonsOnly=true:NoExecute")
	}
	// Even a new agent must get past the taint.
	kubectl(t, "delete", "pod", "-n", releaseNamespace, agentPod(t, node2).Name)
	install := app{name: "helm-install"}
	job := &batchv1.Job{ObjectMeta: install.meta(), Spec: batchv1.JobSpec{Template: install.template()}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	s.apply(job)
	pending := s.awaitUnschedulable("helm-install", "untolerated taint")
	must(t, awaitRelease())

	tainted := nodeAnswer{verdict: report.NotPorts, cause: report.CauseTaint}
	want := answer{
		verdict: report.NotPorts, byNode: map[string]nodeAnswer{node1: tainted, node2: tainted},
		patterns: []string{"CriticalAddonsOnly=true:NoExecute", `toleration.*key"?: "?CriticalAddonsOnly`},
	}
	s.expectWhyObject(want, "job/helm-install")
	s.expectWhyObject(want, "pod/"+pending.Name)
	s.expectCheck(want, job)
}

func TestPodSelectsTheMasterWithoutAToleration(t *testing.T) {
	const master = "node-role.kubernetes.io/master"
	label(t, node1, master, "")
	taint(t, node1, master+":NoSchedule")
	s := newScenario(t, "master")
	plain, annotated := app{name: "plain"}.pod(), app{name: "annotated"}.pod()
	plain.Spec.NodeSelector = map[string]string{master: ""}
	annotated.Spec.NodeSelector = plain.Spec.NodeSelector
	annotated.Annotations = map[string]string{"scheduler.alpha.kubernetes.io/tolerations": `[{"key": "` + master + `", "effect": "NoSchedule"}]`}
	s.apply(plain, annotated)
	s.awaitUnschedulable("plain", "untolerated taint")
	s.awaitUnschedulable("annotated", "untolerated taint")

	want := answer{verdict: report.NotPorts, patterns: []string{master + ":NoSchedule", "toleration"}, byNode: map[string]nodeAnswer{
		node1: {verdict: report.NotPorts, cause: report.CauseTaint},
		node2: {verdict: report.NotPorts, cause: report.CauseSelector},
	}}
	s.expectWhyObject(want, "pod/plain")
	want.patterns = append(want.patterns, "scheduler.alpha.kubernetes.io/tolerations", "ignore")
	s.expectWhyObject(want, "pod/annotated")
	s.expectCheck(want, annotated)
}
