//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/model/report"
)

var insertion = regexp.MustCompile(` -I (\S+)( \d+)? `)

// insertRule runs an iptables command that has -I, and undoes it when the test ends, unless a fix has.
func (s *scenario) insertRule(node, command string) {
	s.t.Helper()
	runOn(s.t, node, command)
	s.cleanUpOn(node, insertion.ReplaceAllString(command, " -D $1 ")+" || true")
}

// addChain adds a base chain "rules", in an nftables table that has the scenario's name, until the test ends.
func (s *scenario) addChain(node, body string) {
	s.t.Helper()
	_, err := executeWithInput(fmt.Sprintf("table inet %s {\nchain rules {\n%s\n}\n}\n", s.namespace, body),
		labScript, "on", node, "nft", "-f", "-")
	must(s.t, err)
	s.cleanUpOn(node, "nft delete table inet "+s.namespace)
}

func TestFirewallStopsAPodsTraffic(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		app app
		// stop adds the firewall, for a pod at that address.
		stop func(s *scenario, podIP string)
		rule string
	}{
		"forward-reject": {
			hostPortApp("web", node1, 8201),
			func(s *scenario, podIP string) { s.insertRule(node1, "iptables -I FORWARD -d "+podIP+" -j REJECT") },
			`rule \d+ in chain FORWARD of table filter \(iptables.*\) rejects it`,
		},
		"input-drop": {
			hostNetworkApp("web", node2, 8202),
			func(s *scenario, _ string) {
				s.addChain(node2, "type filter hook input priority filter; tcp dport 8202 drop")
			},
			`handle \d+ in chain rules of table inet input-drop \(nftables\) drops it`,
		},
		"forward-policy": {
			hostPortApp("web", node2, 8203),
			func(s *scenario, podIP string) {
				s.addChain(node2, "type filter hook forward priority filter; policy drop; meta nfproto ipv6 accept; ip daddr != "+podIP+" accept")
			},
			`the policy of chain rules in table inet forward-policy \(nftables\) drops it`,
		},
		"raw-drop": {
			hostPortApp("web", node1, 8204),
			func(s *scenario, _ string) {
				s.insertRule(node1, "iptables -t raw -I PREROUTING -p tcp --dport 8204 -j DROP")
			},
			`rule \d+ in chain PREROUTING of table raw \(iptables.*\) drops it`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node, number := c.app.node, c.app.ports[0].HostPort
			if c.app.hostNetwork {
				number = c.app.ports[0].ContainerPort
			}
			s := newScenario(t, name, uint16(number))
			s.apply(c.app.pod())
			s.awaitResponse(node, number, "web")
			c.stop(s, s.awaitRunning("web", node).Status.PodIP)
			s.awaitNoResponse(node, number)

			want := lost(node, report.CauseFirewall, report.StepFirewall, c.rule)
			got := s.expectWhyPortAndLocal(want, number)
			s.expectSameCommands(got, s.expectWhyObject(want, "pod/web"))
			s.expectStableFindings()

			if open := s.commandsOf(got)[0]; strings.HasPrefix(open, "iptables") {
				s.insertRule(node, open)
			} else {
				runOn(t, node, open)
			}
			s.awaitResponse(node, number, "web")
			last := report.StepPod
			if c.app.hostNetwork {
				last = report.StepSocket
			}
			s.expectWhyObject(delivered(node, last), "pod/web")
		})
	}
}

func TestFirewallStopsANodePort(t *testing.T) {
	t.Parallel()
	const number = 30055
	s := newScenario(t, "walled", number)
	s.apply(hostPortApp("shop", node1, 0).undeclared().pod(), nodePortService("shop", number))
	s.awaitResponse(node2, number, "shop")
	s.insertRule(node2, "iptables -I FORWARD -d "+s.awaitRunning("shop", node1).Status.PodIP+" -j REJECT")
	s.awaitNoResponse(node2, number)
	s.awaitResponse(node1, number, "shop")

	want := lost(node2, report.CauseFirewall, report.StepFirewall, `rule \d+ in chain FORWARD`)
	got := s.expectWhyPortAndLocal(want, number)
	want.byNode[node1] = nodeAnswer{verdict: report.VerdictFree}
	s.expectSameCommands(got, s.expectWhyObject(want, "svc/shop"))

	s.insertRule(node2, s.commandsOf(got)[0])
	s.awaitResponse(node2, number, "shop")
	s.expectWhyObject(delivered(node2, report.StepPod), "svc/shop")
}

func TestFirewallOnTheNodeOfAnEndpoint(t *testing.T) {
	t.Parallel()
	const number = 30057
	s := newScenario(t, "far-wall", number)
	s.apply(hostPortApp("shop", node1, 0).undeclared().pod(), nodePortService("shop", number))
	s.awaitResponse(node2, number, "shop")
	clusterIP := run(t, "kubectl", "get", "-n", s.namespace, "svc/shop", "-o", "jsonpath={.spec.clusterIP}:{.spec.ports[0].port}")
	s.expectWhy(answer{verdict: report.VerdictFree, noFix: true, patterns: []string{"is the cluster IP of Service"}}, clusterIP)

	s.addChain(node1, "type filter hook forward priority filter; ip daddr "+s.awaitRunning("shop", node1).Status.PodIP+" reject")
	s.awaitNoResponse(node2, number)
	const rule = `on node1, the rule with handle \d+ in chain rules of table inet far-wall`
	got := s.expectWhyPort(lost(node2, report.CauseFirewall, report.StepFirewall, rule, "On node1: If the port"), number)
	s.expectWhy(answer{verdict: report.Blocked, patterns: []string{rule}}, clusterIP)

	runOn(t, node1, s.commandsOf(got)[0])
	s.awaitResponse(node2, number, "shop")
	s.expectWhyPort(inUse(node2, report.StepPod), number)
}

func TestFirewallThatStopsOnlySomeBlocksNothing(t *testing.T) {
	t.Parallel()
	const limited, undecided = 8205, 8206
	s := newScenario(t, "partial", limited, undecided)
	s.apply(hostNetworkApp("limited", node1, limited).pod(), hostNetworkApp("undecided", node1, undecided).pod())
	s.awaitResponse(node1, limited, "limited")
	s.insertRule(node1, fmt.Sprintf("iptables -I INPUT -p tcp --dport %d ! -s %s -j REJECT", limited, nodeIP[node2]))
	s.addChain(node1, fmt.Sprintf("type filter hook input priority filter; tcp dport %d limit rate over 1000/second drop", undecided))
	s.awaitNoResponse(node1, limited)
	s.noError(mentions(runOn(t, node2, fmt.Sprintf("timeout 5 busybox wget -qO- http://%s:%d", nodeIP[node1], limited)), "^limited$"))
	s.awaitResponse(node1, undecided, "undecided")

	for _, c := range []struct {
		pod     string
		number  int32
		result  report.PathResult
		pattern string
	}{
		{"limited", limited, report.Limited, "open only to " + regexp.QuoteMeta(nodeIP[node2])},
		{"undecided", undecided, report.Undecided, "is undecided"},
	} {
		want := answer{
			verdict: report.VerdictFree, noFix: true, patterns: []string{c.pattern},
			path: pathAnswer{node1, c.result, report.StepFirewall},
		}
		s.expectWhyObject(want, "pod/"+c.pod)
		want.verdict, want.patterns = report.Blocked, append(want.patterns, "^In use")
		s.expectWhyPortAndLocal(want, c.number)
	}
}
