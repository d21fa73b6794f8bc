//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func undeclaredBind(node string, number uint16, owner string) finding {
	return finding{kind: report.UndeclaredBind, severity: report.Warning, node: node, port: number, subject: owner}
}

func witnessedConflict(node string, number uint16, victim, holder string, says ...string) finding {
	return finding{
		kind: report.BindConflict, severity: report.Critical, confidence: report.Confirmed, node: node, port: number,
		subject: victim, holders: []string{holder}, says: says,
	}
}

func TestUndeclaredSockets(t *testing.T) {
	t.Parallel()
	s := newScene(t, "undeclared", 9001, 9002, 9003, 45001)
	s.daemon(node1, "backup", anyIPv4(9001), "tcp4/127.0.0.1:9002", "udp4/0.0.0.0:45001")
	s.apply(hostNetworkApp("metrics", node2, 9003).undeclared().daemonSet())
	s.served(node2, 9003, "metrics")
	s.drift(
		undeclaredBind(node1, 9001, "backup.service"),
		undeclaredBind(node2, 9003, s.own("DaemonSet/metrics")),
		finding{kind: report.UndeclaredBind, severity: report.Info, node: node1, port: 9002, address: "127.0.0.1"},
		finding{kind: report.UndeclaredBind, severity: report.Info, node: node1, port: 45001, protocol: port.UDP},
	)
	s.ledgers(9001, "node1 socket listen backup.service")
	held := blocked(node1, report.CauseBind, "backup.service")
	held.on[node2] = nodeAnswer{verdict: report.VerdictFree}
	s.why(held, "9001")
	s.why(free, "9001/udp")
	s.check(held, hostNetworkApp("newcomer", "", 9001).daemonSet())
	s.check(free, hostNetworkApp("newcomer", node2, 9001).daemonSet())

	// Only this namespace's findings count towards --fail-on.
	drift, err := askFor[report.Drift](portdrift("drift", "-n", s.namespace, "--fail-on", "warning"), exitFound)
	if s.verify(err); len(drift.Findings) != 1 || drift.Findings[0].Port != 9003 {
		t.Errorf("drift -n shows:\n%swant the one finding on 9003", describeFindings(drift.Findings))
	}
	_, err = portdrift("drift", "-n", s.namespace, "--fail-on", "critical").text(exitOK)
	s.verify(err)

	lab(t, "stop-unit", node1, "backup")
	s.drift(undeclaredBind(node2, 9003, s.own("DaemonSet/metrics")))
	s.why(answer{verdict: report.VerdictFree, says: []string{"backup.service"}}, "9001")
}

func TestClaimWithNoSocket(t *testing.T) {
	t.Parallel()
	s := newScene(t, "unbound", 9004)
	idle := hostNetworkApp("idle", node1, 9004)
	idle.args = nil
	s.apply(idle.deployment())
	s.running("idle", node1)
	s.unserved(node1, 9004)
	s.drift(finding{kind: report.UnboundClaim, severity: report.Warning, node: node1, port: 9004, subject: s.own("Deployment/idle")})
	s.ledgers(9004, "node1 claim unmet "+s.own("Deployment/idle"))
	s.check(blocked(node1, report.CauseScheduling, s.own("Deployment/idle")), hostPortApp("newcomer", node1, 9004).pod())
}

func TestDaemonHoldsAnUndeclaredPortOnEveryNode(t *testing.T) {
	t.Parallel()
	s := newScene(t, "metallb", 7946)
	for _, node := range nodes {
		s.daemon(node, "docker", "tcp/:7946")
	}
	s.apply(hostNetworkApp("speaker", "", 7946).undeclared().daemonSet())
	s.crashed("speaker", node1, addressInUse)
	pod := s.crashed("speaker", node2, addressInUse)
	s.drift(witnessedConflict("", 7946, s.own("DaemonSet/speaker"), "docker.service").onEveryNode()...)
	s.whyOf(blocked("", report.CauseBind, "docker.service", "7946"), "ds/speaker")
	s.whyOf(blocked(node2, report.CauseBind, "docker.service", "7946"), "pod/"+pod.Name)

	table := portdrift("drift", "-n", s.namespace)
	text, err := table.text(exitOK)
	if s.verify(err); strings.Count(text, string(report.BindConflict)) != 1 {
		t.Errorf("want one row for both nodes:\n%s", text)
	}
	transcribe(t, table)
}

func TestTwoPodsBindOneUndeclaredPort(t *testing.T) {
	t.Parallel()
	s := newScene(t, "csi", 9808)
	s.apply(hostNetworkApp("csi-node", node1, 9808).undeclared().daemonSet())
	s.served(node1, 9808, "csi-node")
	s.apply(hostNetworkApp("csi-controller", node1, 9808).undeclared().deployment())
	s.crashed("csi-controller", node1, addressInUse)
	got := s.drift(witnessedConflict(node1, 9808, s.own("Deployment/csi-controller"), s.own("DaemonSet/csi-node"), "declar.*Pending"))[0]
	if got.Subject.Container != "csi-controller" || got.Holders[0].Container != "csi-node" {
		t.Errorf("want both containers named: %+v and %+v", got.Subject, got.Holders)
	}
	s.whyOf(blocked(node1, report.CauseBind, s.own("DaemonSet/csi-node"), "9808", "declar.*Pending"), "deploy/csi-controller")
}

// It runs alone, because it changes the node's ephemeral range.
func TestOutgoingConnectionHoldsThePort(t *testing.T) {
	s := newScene(t, "ephemeral", 10254)
	const setting, reserved = "/proc/sys/net/ipv4/ip_local_port_range", "/proc/sys/net/ipv4/ip_local_reserved_ports"
	s.undo(node1, fmt.Sprintf("echo '%s' >%s; echo >%s", on(t, node1, "cat "+setting), setting, reserved))
	// Without the reservation, the node's own connections would leave TIME_WAIT on later tests' ports.
	// The range starts at 10254 because the kernel searches upward: reserved ports below it would steer connections onto it.
	on(t, node1, "echo 10255-32767 >"+reserved+"; echo 10254 65535 >"+setting)
	ingress := hostNetworkApp("ingress", node1, 10254).daemonSet()
	s.check(answer{verdict: report.VerdictFree, says: []string{"ip_local_reserved_ports"}}, ingress)

	database, err := net.Listen("tcp", "10.213.0.1:5432")
	must(t, err)
	defer database.Close()
	s.daemon(node1, "shipper", "-from", "10254", "-connect", database.Addr().String())
	s.apply(ingress)
	s.crashed("ingress", node1, addressInUse)
	says := []string{"connection", regexp.QuoteMeta(database.Addr().String()), "ip_local_reserved_ports"}
	s.drift(witnessedConflict(node1, 10254, s.own("DaemonSet/ingress"), "shipper.service", says...))
	s.whyOf(blocked(node1, report.CauseBind, "shipper.service", says...), "ds/ingress")
	s.why(blocked(node1, report.CauseBind, "shipper.service", says...), "10254")
}

func TestProcessOfAnEarlierContainerStillListens(t *testing.T) {
	t.Parallel()
	s := newScene(t, "orphan", 9009)
	server := hostNetworkApp("server", node2, 9009).with("-fork").pod()
	server.Spec.HostPID = true
	s.apply(server)
	s.served(node2, 9009, "server")
	first := containerID(s.running("server", node2))
	child := regexp.MustCompile(`child (\d+)`).FindStringSubmatch(kubectl(t, "logs", "-n", s.namespace, "server"))[1]

	// A runtime in good health kills all of a container's processes. This one misses the child,
	// which is out of the container's cgroup for that moment.
	group := on(t, node2, "sed -n 's/^0:://p' /proc/"+child+"/cgroup")
	moveTo := func(group string) {
		on(t, node2, fmt.Sprintf(`for root in /sys/fs/cgroup/*; do
			case $root in */cpuset) continue; esac
			mkdir -p $root%[1]s; echo %[2]s >$root%[1]s/cgroup.procs
		done`, group, child))
	}
	on(t, node2, "echo "+child+" >/sys/fs/cgroup/cpuset/cgroup.procs")
	moveTo("/")
	s.undo(node2, "kill "+child)
	lab(t, "on", node2, "ctr", "-n", "k8s.io", "task", "kill", "-s", "KILL", first)
	s.crashed("server", node2, addressInUse)
	moveTo(group)

	s.drift(finding{kind: report.OrphanedBind, severity: report.Critical, node: node2, port: 9009, subject: s.own("Pod/server"), says: []string{"earlier|previous|old", child}})
	s.whyOf(blocked(node2, report.CauseBind, s.own("Pod/server"), "earlier|previous|old"), "pod/server")
}

func TestTwoPodsShareAPortWithReuseport(t *testing.T) {
	t.Parallel()
	s := newScene(t, "reuseport", 9010, 9011)
	workers := hostNetworkApp("workers", node1, 9011).with("-reuseport", "-fork")
	workers.args = append(workers.args, anyIPv4(9011))
	s.apply(
		hostNetworkApp("blue", node1, 9010).with("-reuseport").pod(),
		hostNetworkApp("green", node1, 9010).with("-reuseport").undeclared().pod(),
		workers.pod(),
	)
	s.served(node1, 9010, "blue")
	s.served(node1, 9010, "green")
	s.served(node1, 9011, "workers")
	shared := finding{kind: report.SharedPort, severity: report.Warning, node: node1, port: 9010, says: []string{"blue", "green"}}
	s.drift(shared)
	s.steady(shared)
	s.why(answer{verdict: report.Blocked, on: map[string]nodeAnswer{
		node1: {report.Blocked, report.CauseBind, []string{s.own("Pod/blue"), s.own("Pod/green")}},
	}}, "9010")
}

func TestFailedBindsThatAreNoHostPortConflict(t *testing.T) {
	t.Parallel()
	s := newScene(t, "no-conflict", 81, 9012, 9013)
	unprivileged := hostNetworkApp("unprivileged", node1, 81).pod()
	unprivileged.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
	astray := hostNetworkApp("astray", node1, 9012)
	astray.args = []string{"tcp4/192.0.2.7:9012"}
	twice := app{name: "twice", node: node1, ports: containerPorts(9013), args: []string{anyIPv4(9013), anyIPv4(9013)}}
	// The node's own socket on that port is out of the pod's reach, and must not be blamed.
	s.daemon(node1, "bystander", "tcp4/127.0.0.1:9013")
	s.apply(unprivileged, astray.pod(), twice.pod())
	s.crashed("unprivileged", node1, "bind: permission denied")
	s.crashed("astray", node1, "bind: cannot assign requested address")
	s.crashed("twice", node1, addressInUse)
	s.steady()

	notPorts := func(says ...string) answer { return answer{verdict: report.NotPorts, says: says} }
	s.whyOf(notPorts("privileged port|ip_unprivileged_port_start|NET_BIND_SERVICE"), "pod/unprivileged")
	s.whyOf(notPorts(`192\.0\.2\.7`), "pod/astray")
	s.whyOf(notPorts("own network"), "pod/twice")
	s.why(answer{verdict: report.VerdictFree, says: []string{"claim", "socket", "forward", "privileged|root", "own network"}},
		"listen tcp :81: "+addressInUse, "--node", node2)
}

func TestPortHunterRaisesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, "hunter", 9020, 9021, 9022)
	taken := hostNetworkApp("first", node2, 9020)
	taken.ports, taken.args = append(taken.ports, containerPorts(9021)...), append(taken.args, anyIPv4(9021))
	s.apply(taken.pod())
	s.served(node2, 9021, "first")
	s.apply(app{name: "hunter", node: node2, hostNetwork: true, ports: containerPorts(9022), args: []string{"-hunt", "9020"}}.pod())
	s.served(node2, 9022, "hunter")
	s.steady()
	s.whyOf(free, "pod/hunter")
}
