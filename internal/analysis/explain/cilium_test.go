package explain_test

import (
	"net/netip"
	"testing"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

func TestCheckOnCilium(t *testing.T) {
	entry := func(c *stage.Cluster, number uint16, target netip.Addr) {
		f := c.Rule("n1", number, target)
		f.Writer, f.Store, f.Chain, f.Ahead = port.Cilium, port.BPFMap, "cilium_lb4_services_v2", true
	}
	empty := func(*stage.Cluster) {}
	entries := func(c *stage.Cluster) { entry(c, 443, c.Pod("other", "n1", 443).IPs[0]) }
	rules := func(c *stage.Cluster) { c.Serve(c.Pod("chained", "n1", 444)) }
	both := func(c *stage.Cluster) {
		entries(c)
		rules(c)
	}
	stale := func(c *stage.Cluster) { entry(c, 80, netip.MustParseAddr("10.244.0.250")) }
	unseen := func(c *stage.Cluster) { delete(c.Snapshots, "n1") }
	unseenCilium := func(c *stage.Cluster) {
		unseen(c)
		c.HostPod("agent", "n1").Endpoint = &object.Endpoint{Labels: []string{"k8s-app=cilium"}}
	}
	sidecar := func(w *object.Workload) { w.Claims[0].Sidecar = true }
	const free, unserved = "free, n1 free", "blocked, n1 blocked[other]"
	for _, r := range []struct {
		name     string
		stage    func(*stage.Cluster)
		workload *object.Workload
		want     string
		says     []string
	}{
		{"beside entries", entries, deployment("new", 1, 80), free, nil},
		{"the first hostPort", empty, deployment("new", 1, 80), free, says("only with kubeProxyReplacement or a chained portmap")},
		{"a stale entry", stale, deployment("new", 1, 80, onHost), "blocked, n1 blocked[capture]", says("Cilium's map", "k8s-app=cilium")},
		{"a sidecar beside entries", entries, deployment("new", 1, 80, sidecar), free, nil},
		{"a sidecar beside rules", rules, deployment("new", 1, 80, sidecar), unserved, says("never forwards")},
		{"a sidecar alone", empty, deployment("new", 1, 80, sidecar), free, says("but not with portmap")},
		{"a sidecar with no agent", unseen, deployment("new", 1, 80, sidecar), unserved, says("never forwards")},
		{"and with Cilium's pod", unseenCilium, deployment("new", 1, 80, sidecar), "unknown, n1 unknown", says("but not with portmap")},
		{"a node port there", unseenCilium, deployment("new", 1, 30080), "unknown, n1 unknown", says("Only a chained portmap")},
		{"a node port beside entries", entries, deployment("new", 1, 30080), unserved, says("30000-32767")},
		{"a node port beside both", both, deployment("new", 1, 30080), free, nil},
		{"a sidecar's node port beside both", both, deployment("new", 1, 30080, sidecar), unserved, nil},
		{"a node port alone", empty, deployment("new", 1, 30080), free, says("Only a chained portmap would serve 30080/TCP")},
		{"a node port on the host network", entries, deployment("new", 1, 30080, onHost), free, nil},
	} {
		t.Run(r.name, func(t *testing.T) {
			c := stage.New("n1")
			c.Snapshots["n1"].Cilium = true
			r.stage(c)
			expect(t, checkAll(c.Selection(), apply(r.workload))[0].Answer, r.want, r.says)
		})
	}
}
