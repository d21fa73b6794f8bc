package drift_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

var thousand = port.Range{From: 10_000, To: 10_999}

func listenOn(c *stage.Cluster, owner port.Owner, ports port.Range) {
	for number := range port.SetOf(ports).Numbers() {
		c.Listen(node, fmt.Sprint("udp 0.0.0.0:", number), owner)
	}
}

func TestManyPortsAreOneFinding(t *testing.T) {
	rtp := func(c *stage.Cluster) *object.Pod { return c.HostPod("rtp", node) }
	var apart []string
	for i := range report.ManyPorts {
		apart = append(apart, fmt.Sprintf("warning UndeclaredBind %d/UDP rtp", 1+i))
	}
	run(t, []row{
		{name: "up to the limit", want: apart, stage: func(c *stage.Cluster) { listenOn(c, stage.Of(rtp(c)), port.Range{From: 1, To: 32}) }},
		{name: "past it", want: is("warning UndeclaredBind 1-33/UDP rtp"), says: is("33 UDP ports in all, from 1 to 33", "-o expected"),
			stage: func(c *stage.Cluster) { listenOn(c, stage.Of(rtp(c)), port.Range{From: 1, To: 33}) }},
		{name: "partly ephemeral", want: is("warning UndeclaredBind 31455-33454/UDP rtp"), says: is("2000 UDP ports"),
			stage: func(c *stage.Cluster) { c.Block(node, stage.Of(rtp(c)), port.Range{From: 31455, To: 33454}) }},
		{name: "a server's own port beside its clients", want: is("warning UndeclaredBind 5060/UDP rtp", "info UndeclaredBind 40000-40999/UDP rtp"),
			stage: func(c *stage.Cluster) {
				c.Block(node, stage.Of(rtp(c)), port.One(5060), port.Range{From: 40_000, To: 40_999})
			}},
		{name: "two addresses", want: is("warning UndeclaredBind 10000-20999/UDP rtp"), says: is("2000 UDP ports"), stage: func(c *stage.Cluster) {
			owner := stage.Of(rtp(c))
			c.Block(node, owner, thousand).Addr = netip.MustParseAddr("192.0.2.1")
			c.Block(node, owner, port.Range{From: 20_000, To: 20_999}).Addr = netip.MustParseAddr("192.0.2.2")
		}},
		{name: "a conflict within the range stands by itself",
			want: is("critical BindConflict 10000/UDP dns < rtp", "warning UndeclaredBind 10000-10999/UDP rtp"), stage: func(c *stage.Cluster) {
				b := c.Block(node, stage.Of(rtp(c)), thousand)
				c.Fail(c.HostPod("dns", node), "udp 0.0.0.0:10000").Holders = []port.Socket{*b.On(10_000)}
			}},
		{name: "a node port within the range",
			want: is("critical ShadowedListener 30080/UDP rtp < apps/Service/shop", "warning UndeclaredBind 30000-30999/UDP rtp"), stage: func(c *stage.Cluster) {
				c.Block(node, stage.Of(rtp(c)), port.Range{From: 30_000, To: 30_999})
				c.NodePort("shop", 30080).Ports[0].Protocol = port.UDP
			}},
		{name: "a declared range that is bound on demand", want: is("info UnboundClaim 10100-10999/UDP rtp"), says: is("on demand"),
			stage: func(c *stage.Cluster) {
				c.Block(node, stage.Of(stage.Declare(rtp(c), port.UDP, thousand)), port.Range{From: 10_000, To: 10_099})
			}},
		{name: "a declared port beside such a range", want: is("warning UnboundClaim 5060/UDP rtp", "info UnboundClaim 10000-10999/UDP rtp"),
			stage: func(c *stage.Cluster) {
				stage.Declare(stage.Declare(rtp(c), port.UDP, thousand), port.UDP, port.One(5060))
			}},
		{name: "a port of that range is passed over", want: is("warning UnboundClaim 10000/UDP rtp < app.service", "info UnboundClaim 10001-10999/UDP rtp"),
			stage: func(c *stage.Cluster) {
				c.Listen(node, "udp 0.0.0.0:10000", stage.Unit("app"))
				c.Fail(stage.Declare(rtp(c), port.UDP, thousand), "udp 0.0.0.0:10000").MovedOn = true
			}},
		{name: "a clash of claims", want: is("critical SchedulingConflict 10000-10999/UDP second < rtp"), says: is("1000 UDP ports"),
			stage: func(c *stage.Cluster) {
				c.Block(node, stage.Of(stage.Declare(rtp(c), port.UDP, thousand)), thousand)
				stage.Declare(c.HostPod("second", ""), port.UDP, thousand)
			}},
		{name: "a clash of binds", want: is("critical BindConflict 10000-10999/UDP rtp < app.service"), stage: func(c *stage.Cluster) {
			listenOn(c, stage.Unit("app"), thousand)
			c.Fail(stage.Crash(stage.Declare(rtp(c), port.UDP, thousand)), "udp 0.0.0.0:10000")
		}},
		{name: "more failed binds than an agent keeps", want: is("critical BindConflict 10000-10999/UDP rtp < app.service"), stage: func(c *stage.Cluster) {
			listenOn(c, stage.Unit("app"), thousand)
			pod := stage.Declare(rtp(c), port.UDP, thousand)
			for i := range port.MaxFailedBinds {
				c.Fail(pod, fmt.Sprint("udp 0.0.0.0:", 10_000+i))
			}
		}},
		{name: "two owners share a range", want: is("warning SharedPort 10000-10999/UDP rtp < app.service"), stage: func(c *stage.Cluster) {
			c.Block(node, stage.Of(rtp(c)), thousand)
			c.Block(node, stage.Unit("app"), thousand)
		}},
	})
}

// A block is only a shorter way to list sockets.
func TestBlocksGiveTheFindingsOfTheirSockets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	describe := func(c *stage.Cluster) (findings []string) {
		for _, f := range find(c) {
			findings = append(findings, fmt.Sprint(brief(f), f.ID, f.Ports().Ranges()))
		}
		return slices.Sorted(slices.Values(findings))
	}
	for round := range 100 {
		c := stage.New(node)
		// The ports lie on both sides of the start of the ephemeral range.
		somePorts := func() port.Range {
			from := uint16(32_600 + random.IntN(250))
			return port.Range{From: from, To: from + uint16(random.IntN(120))}
		}
		declares := stage.Declare(c.HostPod("declares", node), port.UDP, somePorts())
		owners := []port.Owner{stage.Of(declares), stage.Of(c.HostPod("rtp", node)), stage.Unit("app")}
		for i, owner := range owners[random.IntN(len(owners)):] {
			c.Block(node, owner, somePorts(), somePorts()).Addr = netip.AddrFrom4([4]byte{192, 0, 2, byte(random.IntN(i + 1))})
		}
		c.NodePort("shop", somePorts().From).Ports[0].Protocol = port.UDP
		snapshot := c.Snapshots[node]
		snapshot.Network.Reserved = port.Ranges{somePorts()}
		got := describe(c)
		for _, b := range snapshot.Blocks {
			for number := range b.Ports.Numbers() {
				snapshot.Sockets = append(snapshot.Sockets, *b.On(number))
			}
		}
		snapshot.Blocks = nil
		if diff := cmp.Diff(describe(c), got); diff != "" {
			t.Fatalf("round %d (-sockets +blocks):\n%s", round, diff)
		}
	}
}
