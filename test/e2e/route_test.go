//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/report"
)

// It runs alone, because it changes the nodes' routes and the head of their NAT chains.
func TestTrafficThatMissesItsRuleOrRoute(t *testing.T) {
	const mapped, chained, nodePort = 8250, 8251, 30058
	s := newScenario(t, "astray", mapped, chained, nodePort)
	s.apply(hostPortApp("web", node1, mapped).pod(), hostPortApp("peer", node2, 0).undeclared().pod(), nodePortService("web", nodePort))
	s.awaitResponse(node1, mapped, "web")
	s.awaitResponse(node2, nodePort, "web")
	podIP := s.awaitRunning("web", node1).Status.PodIP

	t.Log("an ACCEPT comes before the rules of portmap and kube-proxy")
	s.insertRule(node1, fmt.Sprintf("iptables -t nat -I PREROUTING -p tcp -m multiport --dports %d,%d -j ACCEPT", mapped, nodePort))
	s.awaitNoResponse(node1, mapped)
	s.awaitNoResponse(node1, nodePort)
	const skips = "rule 1 in chain PREROUTING of table nat .* lets the traffic skip"
	s.awaitFindings(finding{
		kind: drift.MissingForward, severity: report.Critical, node: node1, port: mapped, subject: s.qualify("Pod/web"), patterns: []string{skips},
	})
	got := s.expectWhyPortAndLocal(lost(node1, report.CauseFirewall, report.StepNAT, skips), nodePort)
	s.expectSameCommands(got, s.expectWhyObject(lost(node1, report.CauseFirewall, report.StepNAT, skips), "pod/web"))

	t.Log("and a daemon gets what skips them")
	s.startDaemon(node1, "old", anyIPv4(mapped), anyIPv4(nodePort))
	s.awaitResponse(node1, nodePort, "old")
	taken := lost(node1, report.CauseFirewall, report.StepNAT, skips, "old.service listens .* so Service astray/web gets none")
	taken.path.result = report.Taken
	s.expectSameCommands(got, s.expectWhyPort(taken, nodePort))
	s.expectWhyObject(taken, "svc/web")
	lab(t, "stop-unit", node1, "old")
	runOn(t, node1, s.commandsOf(got)[1])
	s.awaitResponse(node1, mapped, "web")
	s.awaitResponse(node1, nodePort, "web")
	s.awaitFindings()

	t.Log("a rule leads to what only NAT serves")
	clusterIP := kubectl(t, "get", "-n", s.namespace, "svc/web", "-o", "jsonpath={.spec.clusterIP}")
	for _, target := range []string{"DNAT --to-destination " + clusterIP + ":80", fmt.Sprint("REDIRECT --to-ports ", nodePort)} {
		s.insertRule(node1, fmt.Sprintf("iptables -t nat -I PREROUTING -p tcp --dport %d -j %s", chained, target))
		s.awaitNoResponse(node1, chained)
		s.removeRule(node1, chained, s.expectWhyPort(lost(node1, report.CauseCapture, report.StepNAT, "only NAT serves"), chained))
	}

	t.Log("one link does not forward")
	runOn(t, node1, "sysctl -w net.ipv4.conf.eth0.forwarding=0")
	s.cleanUpOn(node1, "sysctl -w net.ipv4.conf.eth0.forwarding=1")
	s.awaitNoResponse(node1, mapped)
	// That may cut off the aggregator.
	runOn(t, node1, s.commandsOf(s.expectWhyLocal(lost(node1, report.CauseOther, report.StepRoute, "eth0.forwarding is 0"), mapped))[0])
	s.awaitResponse(node1, mapped, "web")

	t.Log("the pod's own node has no route to it")
	restore := s.removePodRoute(node1, podIP)
	s.awaitNoResponse(node1, mapped)
	s.expectWhyPortAndLocal(lost(node1, report.CauseOther, report.StepRoute, "no route to "+podIP), mapped)
	restore()
	s.awaitResponse(node1, mapped, "web")

	t.Log("or one that leads away")
	s.cleanUpOn(node1, "ip route flush "+podIP)
	for _, way := range []string{"via " + nodeIP[node2], "dev eth0"} {
		runOn(t, node1, "ip route replace "+podIP+" "+way)
		s.awaitNoResponse(node1, mapped)
		s.expectWhyPortAndLocal(lost(node1, report.CauseOther, report.StepRoute, "a route sends it out of the node"), mapped)
	}

	t.Log("or to a gateway among the pods")
	runOn(t, node1, "ip route replace "+podIP+" via 10.244.1.254")
	s.awaitNoResponse(node1, mapped)
	s.expectWhyPortAndLocal(answer{
		verdict: report.Blocked, path: pathAnswer{node1, report.Undecided, report.StepRoute},
		patterns: []string{"probably lost: a route sends it to a gateway on cni0"},
	}, mapped)
	runOn(t, node1, "ip route flush "+podIP)
	s.awaitResponse(node1, mapped, "web")

	t.Log("another node has none")
	s.awaitRunning("peer", node2)
	restore = s.removePodRoute(node2, podIP)
	s.awaitNoResponse(node2, nodePort)
	want := answer{
		verdict: report.Blocked, path: pathAnswer{node2, report.Undecided, report.StepRoute},
		patterns: []string{"probably lost: the node has no route to " + podIP},
	}
	s.expectWhyPort(want, nodePort)
	want.verdict = report.Unknown
	s.expectWhyObject(want, "svc/web")
	restore()
	s.awaitResponse(node2, nodePort, "web")
}

// removePodRoute removes a node's route to the network of a pod on node1. The aggregator, if it is there too, keeps one.
func (s *scenario) removePodRoute(node, podIP string) (restore func()) {
	route := runOn(s.t, node, "ip route show to match "+podIP+" | grep -v default")
	undo := "ip route replace " + route
	if aggregator := aggregatorPod(s.t); aggregator.Spec.NodeName == node1 {
		_, way, _ := strings.Cut(route, " ")
		runOn(s.t, node, "ip route add "+aggregator.Status.PodIP+" "+way)
		undo += "; ip route flush " + aggregator.Status.PodIP
	}
	s.cleanUpOn(node, undo)
	runOn(s.t, node, "ip route delete "+route)
	return func() { runOn(s.t, node, undo) }
}
