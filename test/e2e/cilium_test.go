//go:build e2e

package e2e

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv/ciliummaps"
)

// rootOf is where a node's own mounts are seen from outside it.
func rootOf(t *testing.T, node string) string {
	parent, err := os.ReadFile(inLab("pid/" + node))
	must(t, err)
	return "/proc/" + run(t, "pgrep", "-P", strings.TrimSpace(string(parent))) + "/root"
}

// It runs alone, because it makes a node look like one of Cilium's. No program reads the maps, so no packet can prove them.
func TestHostPortsInCiliumsMaps(t *testing.T) {
	const served, unserved, leaked, spare = 8240, 8241, 8242, 8243
	t.Cleanup(func() { must(t, installChart()) })
	s := newScenario(t, "maps", served, unserved, leaked)
	s.unchainPortmap(node1)
	runOn(t, node1, "mount -t bpf bpf /sys/fs/bpf; ip link add cilium_host type bridge")
	s.cleanUpOn(node1, "ip link delete cilium_host; umount -l /sys/fs/bpf")
	candidate := hostPortApp("candidate", node1, spare).pod()
	s.expectCheck(answer{verdict: report.Unknown}, candidate)

	maps := ciliummaps.New(t, rootOf(t, node1)+"/sys/fs/bpf", ciliummaps.IPv4)
	entries := func(number uint16, podIP string) []ciliummaps.Entry {
		return ciliummaps.HostPortEntries(port.TCP, netip.AddrPortFrom(netip.IPv4Unspecified(), number),
			netip.MustParseAddrPort(podIP+":8000"), netip.MustParseAddr(nodeIP[node1]))
	}
	s.apply(hostPortApp("served", node1, served).pod(), hostPortApp("unserved", node1, unserved).pod())
	maps.Put(entries(served, s.awaitRunning("served", node1).Status.PodIP)...)
	maps.Put(entries(leaked, "10.244.1.253")...)
	lacking := entries(unserved, s.awaitRunning("unserved", node1).Status.PodIP)

	s.awaitFindings(
		finding{
			kind: drift.MissingForward, severity: report.Critical, node: node1, port: unserved,
			subject: s.qualify("Pod/unserved"), patterns: []string{"Cilium's maps have no entry"},
		},
		finding{kind: drift.StaleForward, severity: report.Warning, node: node1, port: leaked, patterns: []string{"stale entry in Cilium's map"}},
	)
	s.expectWhyObject(answer{verdict: report.Blocked, patterns: []string{"Cilium's maps have no entry"}}, "pod/unserved")
	s.expectWhyObject(delivered(node1, report.StepPod), "pod/served")
	s.expectWhyPortAndLocal(inUse(node1, report.StepPod), served)
	s.expectCheck(free, candidate)

	t.Log("an unprivileged agent reads them too")
	maps.Put(lacking...)
	maps.Delete(entries(leaked, "10.244.1.253")...)
	must(t, installChart("--set", "agent.privileged=false"))
	s.awaitFindings()
	s.expectWhyObject(delivered(node1, report.StepPod), "pod/unserved")
	s.expectCheck(free, candidate)
}
