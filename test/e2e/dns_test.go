//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

const cacheAddress = "169.254.25.10"

// newDNSScenario gives the node the address of a DNS cache, on a link of its own.
func newDNSScenario(t *testing.T, namespace, node string) *scenario {
	s := newScenario(t, namespace, 53)
	s.node = node
	runOn(t, node, "ip link add nodelocaldns up type bridge; ip address add "+cacheAddress+"/32 dev nodelocaldns")
	s.cleanUpOn(node, "ip link delete nodelocaldns")
	return s
}

// dnsApp declares port 53 on every address, whichever one it binds.
func dnsApp(name, node, address string) app {
	return app{
		name: name, node: node, hostNetwork: true,
		ports: []corev1.ContainerPort{{ContainerPort: 53}, {ContainerPort: 53, Protocol: corev1.ProtocolUDP}},
		args:  []string{"tcp/" + address + ":53", "udp/" + address + ":53"},
	}
}

// awaitDNSConflict waits for the confirmed conflict on 53/TCP. The pod dies before it tries UDP, so a
// finding about that may only name the same two parties.
func (s *scenario) awaitDNSConflict(address, victim, holder string, patterns ...string) *report.Finding {
	s.t.Helper()
	tcp := finding{
		kind: drift.BindConflict, severity: report.Critical, confidence: report.Confirmed, node: s.node,
		address: address, port: 53, subject: s.qualify(victim), holders: []string{holder}, patterns: patterns,
	}
	udp := tcp
	udp.protocol, udp.confidence, udp.address = port.UDP, report.Likely, ""
	return s.awaitFindings(tcp, udp)[0]
}

func TestDnsmasqBlocksTheDNSCache(t *testing.T) {
	t.Parallel()
	s := newDNSScenario(t, "dns", node1)
	cache := dnsApp("nodelocaldns", node1, cacheAddress).daemonSet()
	dnsmasq := func(listensOn string, options ...string) {
		lab(t, "stop-unit", node1, "dnsmasq")
		s.startUnit(node1, "dnsmasq", append([]string{"dnsmasq", "-k", "--conf-file=/dev/null", "--no-resolv", "--pid-file="}, options...)...)
		eventually(t, "dnsmasq to listen", func() error { return mentions(runOn(t, node1, "ss -Htln sport = 53"), listensOn) })
	}
	dnsmasq("0.0.0.0:53")
	heldByDnsmasq := blocked(node1, report.CauseBind, "dnsmasq.service", `0\.0\.0\.0|every address`, "interface=",
		"bind-interfaces")
	s.expectCheck(heldByDnsmasq, cache)

	s.apply(cache)
	pod := s.awaitCrash("nodelocaldns", node1, "listen tcp "+cacheAddress+":53: "+addressInUse)
	conflict := s.awaitDNSConflict(cacheAddress, "DaemonSet/nodelocaldns", "dnsmasq.service",
		`0\.0\.0\.0|every address`, "interface=", "bind-interfaces")
	if got := conflict.Subject; got.Name != pod.Name || got.Container != "nodelocaldns" {
		t.Errorf("the subject is %+v, want pod %s and its container", got, pod.Name)
	}
	if got := conflict.Holders[0]; got.Kind != report.OwnerUnit || got.Unit != "dnsmasq.service" || got.Process != "dnsmasq" || got.PID == 0 {
		t.Errorf("the holder is %+v, want the unit with its process", got)
	}
	s.expectWhyObject(heldByDnsmasq, "pod/"+pod.Name)
	s.expectWhyObject(heldByDnsmasq, "ds/nodelocaldns")
	s.expectWhy(heldByDnsmasq, cacheAddress+":53", "--node", node1)
	s.expectWhy(heldByDnsmasq, "53/udp", "--node", node1)
	s.expectWhy(heldByDnsmasq, terminationMessage(pod), "--node", node1)
	s.expectWhyCall(heldByDnsmasq, call{
		args: []string{"why", "-", "--node", node1}, input: "starting\n" + terminationMessage(pod) + "\nexiting\n",
	})
	eventually(t, "an Event on the pod that names the holder", func() error {
		events, err := s.events()
		if !slices.ContainsFunc(events, func(event corev1.Event) bool {
			return event.InvolvedObject.UID == pod.UID && event.Type == corev1.EventTypeWarning && strings.Contains(event.Message, "dnsmasq.service")
		}) {
			return errors.Join(err, fmt.Errorf("portdrift's Events are %v", events))
		}
		return nil
	})
	s.noError(mentions(kubectl(t, "describe", "pod", "-n", s.namespace, pod.Name), "BindConflict.*dnsmasq.service"))

	dnsmasq(nodeIP[node1]+":53", "--interface=eth0", "--bind-interfaces")
	eventually(t, "the cache to bind", func() error {
		return mentions(runOn(t, node1, "ss -Htlnp sport = 53"), cacheAddress+":53 [^\n]*fixture")
	})
	eventually(t, "the conflict to become history", func() error {
		conflicts, err := s.findings(func(f *report.Finding) bool { return f.Kind == drift.BindConflict })
		if slices.ContainsFunc(conflicts, func(f *report.Finding) bool { return !f.Resolved() }) ||
			!slices.ContainsFunc(conflicts, func(f *report.Finding) bool {
				return f.ID == conflict.ID && f.ResolvedAt.After(f.Since) && sameOwners(f.Holders, []string{"dnsmasq.service"})
			}) {
			return errors.Join(err, errors.New(describeFindings(conflicts)))
		}
		return nil
	})
	saveTranscript(t, portdrift("drift", "--since", "1h", "--node", node1))
	s.expectWhyObject(free, "pod/"+pod.Name)
}

func TestResolvedBlocksOnlyAWildcardBind(t *testing.T) {
	t.Parallel()
	s := newDNSScenario(t, "resolver", node2)
	s.startDaemon(node2, "systemd-resolved", "tcp4/127.0.0.53:53", "udp4/127.0.0.53:53")
	s.expectWhy(free, cacheAddress+":53", "--node", node2)
	cache := dnsApp("nodelocaldns", node2, cacheAddress).pod()
	s.expectRisk(blocked(node2, report.CauseBind, "systemd-resolved.service", `127\.0\.0\.53`), cache)
	s.apply(cache)
	s.awaitRunning("nodelocaldns", node2)
	s.expectStableFindings()
	s.expectWhyObject(free, "pod/nodelocaldns")
	kubectl(t, "delete", "pod", "-n", s.namespace, "nodelocaldns")

	s.apply(dnsApp("pihole", node2, "0.0.0.0").deployment())
	s.awaitCrash("pihole", node2, addressInUse)
	s.awaitDNSConflict("", "Deployment/pihole", "systemd-resolved.service", `127\.0\.0\.53`, "DNSStubListener")
	s.expectWhyObject(blocked(node2, report.CauseBind, "systemd-resolved.service", `127\.0\.0\.53`,
		"(specific|one|single|own) address"), "deploy/pihole")
	s.expectWhy(blocked(node2, report.CauseBind, "systemd-resolved.service"), "0.0.0.0:53", "--node", node2)
}
