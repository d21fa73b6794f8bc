//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/report"
)

// flow is a UDP socket outside the nodes, which keeps its source port.
type flow struct{ net.Conn }

func (s *scenario) newFlow(node string, number int32) flow {
	s.t.Helper()
	conn, err := net.Dial("udp4", net.JoinHostPort(nodeIP[node], fmt.Sprint(number)))
	must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return flow{conn}
}

// keepSending keeps the flow's conntrack entry from expiring. The fixture's answers are left for reaches to discard.
func (f flow) keepSending(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*waitTimeout)
	go func() {
		defer cancel()
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			_, _ = f.Write([]byte("?"))
		}
	}()
}

// reaches sends a packet, and fails unless the last answer within a second is that name.
func (f flow) reaches(name string) error {
	_, _ = f.Write([]byte("?"))
	if err := f.SetReadDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	buffer, last := make([]byte, 64), ""
	for {
		size, err := f.Read(buffer)
		if err != nil {
			return mentions(last, "^"+name+"$")
		}
		last = string(buffer[:size])
	}
}

// clearStuckFlow takes a steady flow that misses the server, although a new one reaches it. It follows the fix.
func (s *scenario) clearStuckFlow(stuck flow, node string, number int32, server string, want answer) {
	t := s.t
	t.Helper()
	fresh := s.newFlow(node, number)
	eventually(t, "a new flow to arrive", func() error { return s.newFlow(node, number).reaches(server) })
	if stuck.reaches(server) == nil {
		t.Fatal("the old flow arrives too")
	}
	clearFlows := s.commandsOf(s.expectWhyPortAndLocal(want, number))[0]

	must(t, fresh.reaches(server))
	runOn(t, node, clearFlows)
	kept := runOn(t, node, fmt.Sprint("conntrack -L -p udp --dport ", number))
	s.noError(mentions(kept, fmt.Sprintf("sport=%d ", fresh.LocalAddr().(*net.UDPAddr).Port)))
	eventually(t, "the old flow to arrive", func() error { return stuck.reaches(server) })
}

func stuckFlows(node, pattern string) answer {
	want := lost(node, report.CauseFlows, report.StepFlows, pattern)
	want.path.result = report.PartlyLost
	return want
}

// The lab's portmap clears a pod's flows with its rule. Older ones do not, and nor does this script.
func TestUDPFlowLeadsToADeletedPod(t *testing.T) {
	t.Parallel()
	const number = 8230
	s := newScenario(t, "flows", number)
	s.apply(app{name: "old", node: node2, args: []string{"udp4/:8000"}}.pod())
	oldIP := s.awaitRunning("old", node2).Status.PodIP
	s.addChain(node2, fmt.Sprintf("type nat hook prerouting priority dstnat; udp dport %d dnat ip to %s:8000", number, oldIP))
	steady := s.newFlow(node2, number)
	eventually(t, "the flow to arrive", func() error { return steady.reaches("old") })
	steady.keepSending(t)

	kubectl(t, "delete", "pod", "-n", s.namespace, "old")
	runOn(t, node2, "nft flush table inet "+s.namespace)
	successor := hostNetworkApp("new", node2, number)
	successor.ports[0].Protocol, successor.args = corev1.ProtocolUDP, []string{fmt.Sprint("udp4/:", number)}
	s.apply(successor.pod())
	s.awaitRunning("new", node2)

	want := stuckFlows(node2, "1 UDP flow .*"+regexp.QuoteMeta(oldIP))
	s.expectWhyObject(want, "pod/new")
	s.clearStuckFlow(steady, node2, number, "new", want)
	s.expectWhyObject(delivered(node2, report.StepSocket), "pod/new")
}

func TestUDPFlowBypassesANewRule(t *testing.T) {
	t.Parallel()
	const number, target = 8231, 8232
	s := newScenario(t, "bypass", number, target)
	steady := s.newFlow(node1, number)
	steady.keepSending(t)
	s.startDaemon(node1, "collector", fmt.Sprint("udp4/:", target))
	eventually(t, "the flow to be tracked", func() error {
		return mentions(runOn(t, node1, fmt.Sprint("conntrack -L -p udp --dport ", number)), "UNREPLIED")
	})
	s.addChain(node1, fmt.Sprintf("type nat hook prerouting priority dstnat; udp dport %d redirect to :%d", number, target))

	s.clearStuckFlow(steady, node1, number, "collector", stuckFlows(node1, "1 UDP flow .* past the rule"))
	s.expectWhyPort(inUse(node1, report.StepSocket), number)
}
