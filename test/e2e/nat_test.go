//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/report"
)

// removeRule follows a fix that removes a NAT rule. One of iptables must first be seen to be that for the port.
func (s *scenario) removeRule(node string, number int32, got report.Answer) {
	s.t.Helper()
	commands := s.commandsOf(got)
	if strings.HasPrefix(commands[0], "iptables") {
		must(s.t, mentions(runOn(s.t, node, commands[0]), fmt.Sprintf("--dport %d ", number)))
		commands = commands[1:]
	}
	runOn(s.t, node, commands[0])
}

// No other parallel test inserts a rule into node2's PREROUTING, which would move this one.
func TestRedirectToAPortWhereNothingListens(t *testing.T) {
	t.Parallel()
	const number, target = 6443, 7443
	s := newScenario(t, "redirect", number)
	s.apply(hostNetworkApp("api", node2, number).pod())
	s.awaitResponse(node2, number, "api")
	s.insertRule(node2, fmt.Sprintf("iptables -t nat -I PREROUTING -d %s -p tcp --dport %d -j REDIRECT --to-ports %d",
		nodeIP[node2], number, target))
	s.awaitNoResponse(node2, number)

	patterns := []string{"rule 1 in chain PREROUTING of table nat", "7443", "nothing listens"}
	starved := finding{
		kind: drift.ShadowedListener, severity: report.Critical, node: node2, port: number,
		subject: s.qualify("Pod/api"), patterns: patterns,
	}
	if holders := s.awaitFindings(starved)[0].Holders; len(holders) != 1 || holders[0].Kind != report.OwnerRule {
		t.Errorf("the holders are %s, want the rule", stableNames(holders))
	}
	want := lost(node2, report.CauseCapture, report.StepSocket, patterns...)
	got, aboutPod := s.expectWhyPortAndLocal(want, number), s.expectWhyObject(want, "pod/api")
	s.expectOnlyRulesBlamed(got)
	s.expectOnlyRulesBlamed(aboutPod)
	s.expectSameCommands(got, aboutPod)

	t.Log("a rule that leads to a listener is taken to be meant")
	s.startDaemon(node2, "front", "tcp4/0.0.0.0:"+s.parseAnswer(got, `Start what should listen on port (\d+)`))
	s.awaitResponse(node2, number, "front")
	s.awaitFindings()
	want.path, want.patterns = pathAnswer{node2, report.Taken, report.StepNAT}, []string{"PREROUTING", "gets none of it"}
	s.removeRule(node2, number, s.expectWhyObject(want, "pod/api"))
	s.awaitResponse(node2, number, "api")
	s.expectWhyObject(delivered(node2, report.StepSocket), "pod/api")
}

func TestScriptsDNATBeatsAHostPort(t *testing.T) {
	t.Parallel()
	const spare, unclaimed, number = 8210, 8211, 8212
	onEachBackend(t, "script", []uint16{unclaimed, number}, func(t *testing.T, s *scenario, node string) {
		s.apply(hostPortApp("web", node, number).pod(), hostPortApp("legacy", node, 0).undeclared().pod())
		s.awaitResponse(node, number, "web")
		target := net.JoinHostPort(s.awaitRunning("legacy", node).Status.PodIP, "8000")
		if portmapBackend[node] == "iptables" {
			for _, n := range s.ports {
				s.insertRule(node, fmt.Sprintf("iptables -t nat -I PREROUTING -p tcp --dport %d -j DNAT --to-destination %s", n, target))
			}
		} else {
			s.addChain(node, fmt.Sprintf(`type nat hook prerouting priority dstnat - 10
				tcp dport %d dnat ip to %s; tcp dport %d dnat ip to %[2]s`, unclaimed, target, number))
		}
		s.awaitResponse(node, unclaimed, "legacy")
		s.awaitResponse(node, number, "legacy")

		outrun := s.awaitFindings(finding{
			kind: drift.MissingForward, severity: report.Critical, node: node, port: number,
			subject: s.qualify("Pod/web"), patterns: []string{target, "gets none of it"},
		})[0]
		rule := outrun.Holders[0].Stable()
		s.expectForward(node, unclaimed, rule)
		s.expectFreePorts([]uint16{spare}, fmt.Sprint(spare, "-", number), "--node", node)
		s.expectCheck(blocked(node, report.CauseCapture, rule, target), hostPortApp("candidate", node, unclaimed).pod())
		want := blocked(node, report.CauseCapture, rule, target)
		want.path = pathAnswer{node, report.Taken, report.StepNAT}
		got := s.expectWhyPortAndLocal(want, number)
		s.expectSameCommands(got, s.expectWhyObject(want, "pod/web"))

		s.removeRule(node, number, got)
		s.awaitResponse(node, number, "web")
		s.awaitResponse(node, unclaimed, "legacy")
		s.awaitFindings()
	})
}

// expectForward wants a live forward of that owner among the node's entries for the port.
func (s *scenario) expectForward(node string, number uint16, owner string) {
	s.t.Helper()
	c := portdrift("ports", fmt.Sprint(number), "--node", node)
	s.pollCommand(c, func() error {
		ports, err := askFor[report.Ports](c, exitOK)
		listed := func(e report.Entry) bool { return e.State == report.Live && e.Owner.Stable() == owner }
		if err == nil && !slices.ContainsFunc(ports.Ports, listed) {
			return fmt.Errorf("no live forward of %s among %+v", owner, ports.Ports)
		}
		return err
	})
}

// awaitPodResponse waits until traffic from outside to a pod's own address is answered by that name.
func (s *scenario) awaitPodResponse(address, name string) {
	s.t.Helper()
	eventually(s.t, address+" to reach "+name, func() error {
		answer, err := fetch("http://" + address)
		if err != nil {
			return err
		}
		return mentions(answer, "^"+name+"$")
	})
}

func TestScriptsRuleTakesTrafficOnItsWayToAPod(t *testing.T) {
	t.Parallel()
	const number = 8216
	s := newScenario(t, "blanket", number)
	s.apply(hostPortApp("legacy", node1, 0).undeclared().pod(),
		app{name: "backend", node: node1, ports: containerPorts(number), args: []string{anyIPv4(number)}}.pod())
	address := net.JoinHostPort(s.awaitRunning("backend", node1).Status.PodIP, fmt.Sprint(number))
	target := net.JoinHostPort(s.awaitRunning("legacy", node1).Status.PodIP, "8000")
	s.awaitPodResponse(address, "backend")
	rule := fmt.Sprintf("tcp dport %d dnat ip to %s", number, target)
	s.addChain(node1, "type nat hook prerouting priority dstnat - 10; "+rule)
	s.awaitPodResponse(address, "legacy")

	holder := s.awaitFindings(finding{
		kind: drift.TransitCapture, severity: report.Warning, node: node1, port: number,
		subject: s.qualify("Pod/backend"), patterns: []string{target, "gets none of it"},
	})[0].Holders[0].Stable()
	want := blocked(node1, report.CauseCapture, holder, "backend gets none of it")
	got := s.expectWhy(want, address)
	s.expectSameCommands(got, s.expectWhyObject(want, "pod/backend"))

	runOn(t, node1, fmt.Sprintf("nft 'flush chain inet %s rules; add rule inet %[1]s rules %s %s'", s.namespace, s.commandsOf(got)[0], rule))
	s.awaitPodResponse(address, "backend")
	s.awaitResponse(node1, number, "legacy")
	s.awaitFindings()
	s.expectWhyObject(delivered(node1, report.StepPod), "pod/backend")

	t.Log("a firewall before a pod that has no host port")
	runOn(t, node1, fmt.Sprintf("nft 'add chain inet %s closed { type filter hook forward priority 0; tcp dport %d reject; }'", s.namespace, number))
	if answer, err := fetch("http://" + address); err == nil {
		t.Fatalf("%s still answers", answer)
	}
	runOn(t, node1, s.commandsOf(s.expectWhyObject(lost(node1, report.CauseFirewall, report.StepFirewall, "chain closed"), "pod/backend"))[0])
	s.awaitPodResponse(address, "backend")
}

func TestHostPortAndTrafficThatPassesThrough(t *testing.T) {
	t.Parallel()
	const number = 8215
	onEachBackend(t, "transit", []uint16{number}, func(t *testing.T, s *scenario, node string) {
		s.apply(hostPortApp("ingress", node, number).pod(), app{name: "backend", node: node, args: []string{anyIPv4(number)}}.pod())
		address := net.JoinHostPort(s.awaitRunning("backend", node).Status.PodIP, fmt.Sprint(number))
		s.awaitResponse(node, number, "ingress")
		s.awaitPodResponse(address, "backend")
		s.expectWhy(delivered(node, report.StepPod), address)
		// In nftables, portmap rewrites its base chains for each new pod, and so would undo the fault.
		if portmapBackend[node] == "nftables" {
			return
		}

		jump := fmt.Sprintf("PREROUTING -p tcp --dport %d -j CNI-HOSTPORT-DNAT", number)
		runOn(t, node, "iptables -t nat -A "+jump)
		s.cleanUpOn(node, "iptables -t nat -D "+jump+" || true")
		s.awaitPodResponse(address, "ingress")
		s.awaitFindings(finding{
			kind: drift.TransitCapture, severity: report.Warning, node: node, port: number, subject: s.qualify("Pod/ingress"),
		})
		got := s.expectWhy(blocked(node, report.CauseCapture, s.qualify("Pod/ingress"), "backend gets none of it"), address)

		mended := jump + " " + s.commandsOf(got)[0]
		runOn(t, node, "iptables -t nat -A "+mended+"; iptables -t nat -D "+jump)
		s.cleanUpOn(node, "iptables -t nat -D "+mended)
		s.awaitPodResponse(address, "backend")
		s.awaitResponse(node, number, "ingress")
		s.awaitFindings()
	})
}
