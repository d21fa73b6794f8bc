//go:build linux

package netfilter_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/host/netfilter"
	"github.com/portdrift/portdrift/internal/model/port"
)

func TestFatesAroundConntrackAndNAT(t *testing.T) {
	if !hosttest.Isolated(t, "ip", "nft") {
		return
	}
	hosttest.Run(t, "ip -batch -", `link add eth0 type veth peer pod0
		addr add 192.0.2.1/24 dev eth0
		addr add 10.244.0.1/24 dev pod0
		link set eth0 up
		link set pod0 up
		route add default via 192.0.2.100
		`)
	hosttest.Sysctl(t, "conf/all/forwarding", "1")
	watcher := links.Watch()
	defer watcher.Close()
	const toPod = "chain pre { type nat hook prerouting priority -100; tcp dport 80 dnat to 10.244.0.2; }\n"
	const masquerade = "chain post { type nat hook postrouting priority 100; masquerade; }\n"
	for _, c := range []struct {
		name, chains string
		want         []port.Fate
		// undecided is the chain that is named as the reason for several fates.
		undecided string
	}{
		{
			name:   "the status after DNAT has more bits than dnat",
			chains: toPod + "chain c { type filter hook forward priority 0; ct status != dnat drop; }",
			want:   []port.Fate{port.Dropped},
		},
		{
			name:   "SNAT ends the NAT chains",
			chains: toPod + masquerade + "chain c { type nat hook postrouting priority 110; policy drop; }",
			want:   []port.Fate{port.SentOn},
		},
		{
			name:   "SNAT shows in the status",
			chains: toPod + masquerade + "chain c { type filter hook postrouting priority 200; ct status snat drop; }",
			want:   []port.Fate{port.Dropped},
		},
		{
			name:   "SNAT hides the source",
			chains: toPod + masquerade + "chain c { type filter hook postrouting priority 200; ip saddr 10.244.0.1 drop; }",
			want:   []port.Fate{port.Dropped, port.SentOn}, undecided: "c",
		},
		{
			name:   "a chain ties with NAT",
			chains: toPod + "chain c { type filter hook prerouting priority -100; ip daddr 192.0.2.1 drop; }",
			want:   []port.Fate{port.Dropped, port.SentOn}, undecided: "c",
		},
		{
			name:   "a chain ties with conntrack",
			chains: toPod + "chain c { type filter hook prerouting priority -200; ct state new drop; }",
			want:   []port.Fate{port.Dropped, port.SentOn}, undecided: "c",
		},
		{
			name:   "a tie that changes nothing",
			chains: toPod + "chain c { type filter hook prerouting priority -100; tcp dport 22 drop; }",
			want:   []port.Fate{port.SentOn},
		},
		{
			name:   "nothing is seen to turn conntrack on for a NAT chain",
			chains: "chain c { type nat hook prerouting priority -100; policy drop; }",
			want:   []port.Fate{port.Dropped, port.ForNode}, undecided: "c",
		},
	} {
		hosttest.Run(t, "nft -f -", "flush ruleset\ntable ip t {\n"+c.chains+"\n}\n")
		to := port.Destination{Key: port.Key{Protocol: port.TCP, Port: 80}, Addr: netip.MustParseAddr("192.0.2.1")}
		paths, err := netfilter.NewTracer(t.Context(), watcher.Table()).Paths([]port.Destination{to})
		hosttest.Must(t, err)
		var fates []port.Fate
		for _, b := range paths[0].Branches {
			fates = append(fates, b.Fate)
			if b.Undecided.Chain != c.undecided {
				t.Errorf("%s: the undecided chain is %q, want %q", c.name, b.Undecided.Chain, c.undecided)
			}
		}
		if slices.Sort(fates); !slices.Equal(fates, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, fates, c.want)
		}
	}
}
