//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/portdrift/portdrift/internal/model/report"
)

// awaitNodeEvent waits for a warning of portdrift's on the node.
func awaitNodeEvent(t *testing.T, node string, patterns ...string) {
	t.Helper()
	eventually(t, "an Event on the node", func() error {
		events, err := kube.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{
			FieldSelector: "source=portdrift,type=Warning,involvedObject.kind=Node,involvedObject.name=" + node,
		})
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return mentions(e.Reason+" "+e.Message, patterns...) == nil }) {
			return fmt.Errorf("its Events are %v", events.Items)
		}
		return err
	})
}

// failOnce runs the fixture as NAME.service until its bind has failed, and returns its error.
func (s *scenario) failOnce(node, name string, args ...string) (line string) {
	s.t.Helper()
	log := inLab("log/" + node + "-" + name + ".log")
	must(s.t, os.WriteFile(log, nil, 0o644))
	s.startUnit(node, name, append([]string{fixturePath()}, args...)...)
	eventually(s.t, name+" to fail", func() error {
		output, err := os.ReadFile(log)
		line = strings.TrimSpace(string(output))
		return errors.Join(err, mentions(line, addressInUse))
	})
	return line
}

func TestAHostDaemonIsAVictimAndACommandIsNot(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "daemon-victim", 9501, 9502, 9503)
	holder := hostNetworkApp("holder", "", 9501)
	holder.ports, holder.args = append(holder.ports, containerPorts(9502)...), append(holder.args, anyIPv4(9502))
	s.apply(holder.daemonSet())
	s.awaitResponse(node1, 9502, "holder")
	s.awaitResponse(node2, 9502, "holder")

	line := s.failOnce(node2, "store", anyIPv4(9501))
	command := s.failOnce(node2, "run-u7", anyIPv4(9502))
	s.failOnce(node2, "twice", anyIPv4(9503), "tcp4/127.0.0.1:9503")
	conflicts := []finding{
		confirmedConflict(node2, 9501, "store.service", s.qualify("DaemonSet/holder"), "systemctl restart store.service", "15m after its last try"),
		confirmedConflict(node2, 9503, "twice.service", "twice.service", "collides with itself"),
	}
	s.awaitFindings(conflicts...)
	s.expectStableFindings(conflicts...)
	awaitNodeEvent(t, node2, "BindConflict", "store.service cannot bind")

	held := blocked(node2, report.CauseBind, s.qualify("DaemonSet/holder"))
	s.expectWhy(held, "unit/store")
	s.expectWhy(blocked(node2, report.CauseBind, "twice.service", "collides with itself"), "unit/twice.service")
	// The holder's copy on node1 is in nobody's way.
	for pasted, victim := range map[string]string{line: "store.service", command: "run-u7.service"} {
		held.patterns = []string{"^Blocked on node2: " + victim + " cannot bind"}
		s.expectWhy(held, pasted)
	}
	s.expectWhy(answer{verdict: report.Unknown, patterns: []string{"names no port", "store.service", "twice.service"}},
		"OSError: [Errno 98] Address already in use", "--node", node2)

	kubectl(t, "delete", "daemonset", "-n", s.namespace, "holder", "--cascade=foreground")
	s.expectWhy(answer{verdict: report.Blocked, patterns: []string{"At that time, pod daemon-victim/holder-", "Nothing holds the port now"}}, "unit/store")
	s.startDaemon(node2, "store", anyIPv4(9501))
	s.startDaemon(node2, "twice", anyIPv4(9503))
	s.awaitFindings(undeclaredBind(node2, 9501, "store.service"), undeclaredBind(node2, 9503, "twice.service"))
	served := s.expectWhy(free, "unit/store")
	if len(served.Nodes) != 1 || len(served.Nodes[0].Paths) != 1 || served.Nodes[0].Paths[0].Result != report.Delivered {
		t.Errorf("want the path to the unit: %+v", served.Nodes)
	}
}

// withSidecar is a pod whose container of that name wants the port which its container "proxy" has.
func withSidecar(a app, number int32) *corev1.Pod {
	pod := a.pod()
	proxy := app{name: "proxy", args: []string{anyIPv4(number)}}.container()
	proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	// The main container starts once this has passed.
	proxy.StartupProbe = &corev1.Probe{PeriodSeconds: 1, FailureThreshold: 60, ProbeHandler: corev1.ProbeHandler{
		TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(number)},
	}}
	pod.Spec.InitContainers = []corev1.Container{proxy}
	return pod
}

func TestContainersOfOnePodCollide(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "sidecar-victim", 9511, 9512)
	// The node's own socket on that port has nothing to do with it.
	s.startDaemon(node1, "onlooker", "tcp4/127.0.0.1:9511")
	s.apply(withSidecar(app{name: "web", node: node1, args: []string{"tcp/:9511"}}, 9511),
		withSidecar(app{name: "patient", node: node1, args: []string{"-retry", anyIPv4(9512)}}, 9512),
		withSidecar(app{name: "slow", node: node2, args: []string{"-delay", "4s", anyIPv4(9512)}}, 9512))
	pod := s.awaitCrash("web", node1, addressInUse)

	inPod := blocked(node1, report.CauseBind, s.qualify("Pod/web"), "^Blocked on node1: container web of pod sidecar-victim/web cannot bind TCP \\S+:9511",
		"container proxy holds")
	if got := s.expectWhyObject(inPod, "pod/web"); len(got.Nodes) != 1 || got.Nodes[0].Holders[0].Container != "proxy" {
		t.Errorf("want the sidecar as the holder: %+v", got.Nodes)
	}
	s.expectWhy(inPod, terminationMessage(pod))
	s.expectPorts(9511, "node1 socket listen onlooker.service")
	metrics, err := fetch("http://" + aggregatorAddress(t, "metrics") + "/metrics")
	if err != nil || strings.Contains(metrics, s.namespace) {
		t.Errorf("the metrics know the pod: %v", err)
	}

	s.awaitRunning("patient", node1)
	s.expectWhyObject(blocked(node1, report.CauseBind, s.qualify("Pod/patient"), "container patient of", "container proxy holds"), "pod/patient")

	awaitPod(t, s.namespace, "app=slow", node2, func(pod *corev1.Pod) bool { return isReady(pod) && pod.Status.ContainerStatuses[0].RestartCount > 0 })
	between, err := askFor[report.Why](portdrift("why", "pod/slow", "-n", s.namespace), exitOK)
	s.noError(errors.Join(err, blocked(node2, report.CauseBind, s.qualify("Pod/slow"), "container proxy holds").compare(between.Answer)))
	s.expectStableFindings()
}

func TestAPodCollidesWithItself(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "self-victim", 9521, 9522)
	twice := hostNetworkApp("twice", node1, 9521).undeclared()
	twice.args = append(twice.args, anyIPv4(9521))
	s.apply(twice.pod())
	s.awaitCrash("twice", node1, addressInUse)
	self := s.qualify("Pod/twice")
	s.awaitFindings(confirmedConflict(node1, 9521, self, self, "collides with itself", "bind once"))
	s.expectWhyObject(blocked(node1, report.CauseBind, self, "collides with itself"), "pod/twice")

	s.apply(withSidecar(hostNetworkApp("web", node2, 9522).undeclared(), 9522))
	s.awaitCrash("web", node2, addressInUse)
	s.expectWhyObject(blocked(node2, report.CauseBind, s.qualify("Pod/web"), "have container web or container proxy listen"), "pod/web")
}

func TestAUnixSocketIsNoPort(t *testing.T) {
	t.Parallel()
	for _, path := range []string{t.TempDir() + "/8080.sock", "@portdrift-8080.sock"} {
		holder := background(t, fixturePath(), "unix/"+path)
		eventually(t, "the socket", func() error { return mentions(holder.output(), fixtureReady) })
		line, _ := execute(fixturePath(), "unix/"+path)
		got, err := askFor[report.Why](portdrift("why", line), exitOK)
		must(t, errors.Join(err, answer{verdict: report.NotPorts, patterns: []string{"8080.sock. is the path of a Unix socket"}}.compare(got.Answer)))
		must(t, mentions(run(t, "sh", "-ec", commandsIn(got.Answer)[0]), `"fixture"`))
	}
}

// sidecarOnMachine has the pod under systemd's cgroups, and asks the agent both ways.
func sidecarOnMachine(s *scenario) {
	s.apply(withSidecar(app{name: "web", node: vm, args: []string{"-retry", anyIPv4(9430)}}, 9430))
	s.awaitRunning("web", vm)
	want := blocked(vm, report.CauseBind, s.qualify("Pod/web"), "container web of", "container proxy holds")
	s.expectWhyObject(want, "pod/web")
	s.expectWhy(want, "pod/web", "-n", s.namespace, "--inspect")
}

// nodeExporterGivesUp lets systemd start the real exporter against a pod, until it stops trying.
func nodeExporterGivesUp(s *scenario) {
	const unit = "prometheus-node-exporter.service"
	t := s.t
	s.apply(hostNetworkApp("exporter", vm, 9100).daemonSet())
	s.awaitResponse(vm, 9100, "exporter")
	s.cleanUpOn(vm, "systemctl stop "+unit+"; rm -r /run/systemd/system/"+unit+".d; systemctl daemon-reload")
	// On an emulated CPU, five tries take longer than the ten seconds in which systemd counts them.
	runOn(t, vm, fmt.Sprintf(`mkdir -p /run/systemd/system/%[1]s.d; printf '[Unit]\nStartLimitIntervalSec=1h\n' >/run/systemd/system/%[1]s.d/limit.conf
		systemctl daemon-reload; systemctl start %[1]s`, unit))
	eventually(t, "systemd to give up", func() error {
		return mentions(runOn(t, vm, "journalctl -u "+unit+" -n 20"), addressInUse, "repeated too quickly")
	})
	conflict := confirmedConflict(vm, 9100, unit, s.qualify("DaemonSet/exporter"), "15m after its last try")
	s.awaitFindings(conflict)
	awaitNodeEvent(t, vm, "BindConflict", unit)
	held := blocked(vm, report.CauseBind, s.qualify("DaemonSet/exporter"), unit+" failed to bind .* times")
	s.expectWhyCall(held, call{args: []string{"why", "-"}, input: runOn(t, vm, "journalctl -u "+unit+" -n 200")})
	commands := s.commandsOf(s.expectWhy(held, "unit/prometheus-node-exporter"))

	for _, command := range commands {
		if strings.HasPrefix(command, "kubectl") {
			run(t, "sh", "-ec", command)
		}
	}
	eventually(t, "the port to come free", func() error { return mentions(runOn(t, vm, "ss -Htln sport = 9100"), "^$") })
	runOn(t, vm, commands[len(commands)-1])
	s.awaitFindings(undeclaredBind(vm, 9100, unit))
	s.expectWhy(free, "unit/"+unit)
}
