package drift_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/view"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

// entry adds a wildcard entry of Cilium's. The pointer holds until the node gets another forward.
func entry(c *stage.Cluster, number uint16, target netip.Addr) *port.Forward {
	f := c.Rule(node, number, target)
	f.Writer, f.Store, f.Chain, f.Ahead = port.Cilium, port.BPFMap, "cilium_lb4_services_v2", true
	return f
}

func anyProtocolEntry(c *stage.Cluster, number uint16, target netip.Addr) {
	for _, protocol := range port.Protocols() {
		entry(c, number, target).Protocol = protocol
	}
}

// showCiliumServes adds another pod, whose entry shows that Cilium's support for hostPorts is on.
func showCiliumServes(c *stage.Cluster) { entry(c, 443, c.Pod("other", node, 443).IPs[0]) }

func sidecarPod(c *stage.Cluster) *object.Pod {
	pod := c.Pod("web", node, 80)
	pod.Claims[0].Sidecar = true
	return pod
}

func podWithHostIP(c *stage.Cluster, hostIP string) *object.Pod {
	pod := c.Pod("web", node, 80)
	pod.Claims[0].HostIP = hostIP
	return pod
}

func runOnCilium(t *testing.T, rows []row) {
	for i, r := range rows {
		rows[i].stage = func(c *stage.Cluster) {
			c.Snapshots[node].Cilium = true
			r.stage(c)
		}
	}
	run(t, rows)
}

func TestAHealthyCiliumNodeIsQuiet(t *testing.T) {
	runOnCilium(t, []row{
		{name: "an entry", stage: showCiliumServes},
		{name: "a chained portmap", stage: func(c *stage.Cluster) { c.Serve(c.Pod("web", node, 80)) }},
		{name: "an entry and a rule", stage: func(c *stage.Cluster) {
			pod := c.Pod("web", node, 80)
			entry(c, 80, pod.IPs[0])
			c.Serve(pod)
		}},
		{name: "a sidecar", stage: func(c *stage.Cluster) { entry(c, 80, sidecarPod(c).IPs[0]) }},
		{name: "a plain init container, which has no claim", stage: func(c *stage.Cluster) { entry(c, 80, c.Pod("web", node).IPs[0]) }},
		{name: "an entry for any protocol", stage: func(c *stage.Cluster) { anyProtocolEntry(c, 80, c.Pod("web", node, 80).IPs[0]) }},
		{name: "another loopback address", stage: func(c *stage.Cluster) {
			entry(c, 80, podWithHostIP(c, "127.0.0.2").IPs[0]).Addr = netip.MustParseAddr("127.0.0.1")
		}},
		{name: "the other family's wildcard", stage: func(c *stage.Cluster) { entry(c, 80, podWithHostIP(c, "::").IPs[0]) }},
		{name: "a pod that is not Running yet", stage: func(c *stage.Cluster) { sidecarPod(c).Phase = corev1.PodPending }},
	})
}

func TestStaleCiliumEntries(t *testing.T) {
	const stale = "warning StaleForward 80/TCP unknown"
	runOnCilium(t, []row{
		{name: "its pod is gone", stage: func(c *stage.Cluster) { entry(c, 80, deadSandbox) },
			want: is(stale), says: is("a stale entry in Cilium's map cilium_lb4_services_v2", "10.244.0.250:80", "k8s-app=cilium")},
		{name: "its pod has finished", stage: func(c *stage.Cluster) {
			pod := c.Pod("job", node, 80)
			pod.Phase = corev1.PodSucceeded
			entry(c, 80, pod.IPs[0])
		}, want: is(stale)},
		{name: "any protocol is one finding", stage: func(c *stage.Cluster) { anyProtocolEntry(c, 80, deadSandbox) }, want: is(stale)},
		{name: "no backend", stage: func(c *stage.Cluster) { entry(c, 80, deadSandbox).Target = netip.AddrPort{} },
			want: is(stale), says: is("has no backend")},
		{name: "it starves a sidecar", stage: func(c *stage.Cluster) {
			sidecarPod(c)
			entry(c, 80, deadSandbox)
		}, want: is("critical StaleForward 80/TCP web < unknown")},
	})
}

func TestMissingCiliumEntries(t *testing.T) {
	const missing = "critical MissingForward 80/TCP web"
	beside := func(more func(c *stage.Cluster)) func(*stage.Cluster) {
		return func(c *stage.Cluster) {
			showCiliumServes(c)
			more(c)
		}
	}
	web := func(c *stage.Cluster) { c.Pod("web", node, 80) }
	sidecar := func(c *stage.Cluster) { sidecarPod(c) }
	runOnCilium(t, []row{
		{name: "nothing shows that hostPorts are on", stage: web,
			want: is(missing), says: is("no portmap rule", "kubeProxyReplacement=true", "cni.chainingMode=portmap")},
		{name: "others have entries", stage: beside(web), want: is(missing), says: is("no entry for it", "log of Cilium's agent")},
		{name: "others have rules", stage: func(c *stage.Cluster) {
			c.Serve(c.Pod("other", node, 443))
			web(c)
		}, want: is(missing), says: is("writes its rules again")},
		{name: "a sidecar alone", stage: sidecar, want: is(missing), says: is("kubeProxyReplacement=true", "portmap never serves a sidecar")},
		{name: "a sidecar beside entries", stage: beside(sidecar), want: is(missing), says: is("no entry for it")},
		{name: "a sidecar beside rules", stage: func(c *stage.Cluster) {
			c.Serve(c.Pod("other", node, 443))
			sidecar(c)
		}, want: is("warning MissingForward 80/TCP web"), says: is("never forwards")},
		{name: "in the node port range", stage: beside(func(c *stage.Cluster) { c.Pod("web", node, 30080) }),
			want: is("critical MissingForward 30080/TCP web"), says: is("node port range, which is 30000-32767")},
		{name: "the range was changed", stage: func(c *stage.Cluster) {
			entry(c, 30443, c.Pod("other", node, 30443).IPs[0])
			c.Pod("web", node, 30080)
		}, want: is("critical MissingForward 30080/TCP web"), says: is("no entry for it")},
		{name: "an explicit wildcard", stage: beside(func(c *stage.Cluster) { podWithHostIP(c, "0.0.0.0") }),
			want: is("critical MissingForward 80/TCP web"), says: is("Remove the hostIP")},
		{name: "a hostIP of the wrong family", stage: func(c *stage.Cluster) {
			podWithHostIP(c, "2001:db8::1")
			f := entry(c, 80, deadSandbox)
			f.Addr, f.Target = netip.MustParseAddr("2001:db8::1"), netip.AddrPort{}
		}, want: is("critical MissingForward 80/TCP web"), says: is("no address of the family")},
		{name: "another pod's entry is for any protocol", stage: func(c *stage.Cluster) {
			c.Pod("web", node, 80).Claims[0].Protocol = port.UDP
			anyProtocolEntry(c, 80, c.Pod("other", node, 80).IPs[0])
		}, want: is("critical MissingForward 80/UDP web"), says: is("leads to pod apps/other-n1", "covers every protocol")},
	})
}

func TestACiliumEntryThatVanished(t *testing.T) {
	for kept, says := range []string{"its forward vanished at", "its entry in Cilium's maps vanished at"} {
		w := &watched{Cluster: stage.New(node), past: &view.Past{Since: stage.Now.Add(-2 * time.Hour)}}
		snapshot := w.Snapshots[node]
		snapshot.Cilium = true
		if kept > 0 {
			showCiliumServes(w.Cluster)
		}
		entry(w.Cluster, 80, w.Pod("web", node, 80).IPs[0])
		w.look()
		snapshot.Forwards = snapshot.Forwards[:kept]
		findings := w.look()
		if len(findings) != 1 || !strings.Contains(findings[0].Summary, says) || strings.Contains(findings[0].Fix, "NAT") {
			t.Errorf("want one finding that says %q, and nothing of NAT: %+v", says, findings)
		}
	}
}
