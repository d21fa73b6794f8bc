package drift_test

import (
	"net/netip"
	"testing"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

func TestScriptsRuleThatTakesAPodsTraffic(t *testing.T) {
	staged := func(change func(c *stage.Cluster, pod *object.Pod, rule *port.Forward)) func(*stage.Cluster) {
		return func(c *stage.Cluster) {
			pod, rule := c.Pod("web", node), c.Redirect(node, stage.TCP(80), "198.51.100.7:8080")
			pod.ContainerPorts, rule.Transit, rule.Blanket = "53/UDP 80/TCP", true, true
			change(c, pod, rule)
		}
	}
	cutOff := is("warning TransitCapture 80/TCP web < rule/nat/PREROUTING")
	run(t, []row{
		{"in iptables", staged(func(*stage.Cluster, *object.Pod, *port.Forward) {}), cutOff,
			is("198.51.100.7:8080", "gets none of it", "`-m addrtype --dst-type LOCAL`")},
		{"in nftables", staged(func(_ *stage.Cluster, _ *object.Pod, r *port.Forward) { r.Store = port.NFTables }), cutOff, is("`fib daddr type local`")},
		{"for a range", staged(func(_ *stage.Cluster, _ *object.Pod, r *port.Forward) { r.Port, r.Last = 50, 90 }), cutOff, nil},
		{"with two replicas", staged(func(c *stage.Cluster, _ *object.Pod, _ *port.Forward) { c.Pod("web", node).ContainerPorts = "80/TCP" }), cutOff, nil},
		{"with no pod on the port", staged(func(_ *stage.Cluster, p *object.Pod, _ *port.Forward) { p.ContainerPorts = "80/UDP 8080/TCP" }), nil, nil},
		{"for some traffic only", staged(func(_ *stage.Cluster, _ *object.Pod, r *port.Forward) { r.Blanket = false }), nil, nil},
		{"that leads to the pod", staged(func(_ *stage.Cluster, p *object.Pod, r *port.Forward) { r.Target = netip.AddrPortFrom(p.IPs[0], 80) }), nil, nil},
		{"under Cilium", staged(func(c *stage.Cluster, _ *object.Pod, _ *port.Forward) { c.Snapshots[node].Cilium = true }), nil, nil},
	})
}
