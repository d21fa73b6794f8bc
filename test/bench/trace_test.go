//go:build bench && linux

package bench

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv"
)

const services, trackedFlows = 10_000, 500_000

// lastService is the cluster IP whose rule comes last.
var lastService = netip.AddrFrom4([4]byte{10, 96, (services - 1) / 256, (services - 1) % 256})

// nftablesRules has the shape of kube-proxy's table in that mode, and of portmap's.
func nftablesRules() string {
	var rules strings.Builder
	rules.WriteString(`add table ip kube-proxy
add map ip kube-proxy service-ips { type ipv4_addr . inet_proto . inet_service : verdict; }
add chain ip kube-proxy nat-prerouting { type nat hook prerouting priority dstnat; }
add rule ip kube-proxy nat-prerouting ip daddr . meta l4proto . th dport vmap @service-ips
add table ip cni_hostport
add chain ip cni_hostport hostports
add chain ip cni_hostport prerouting { type nat hook prerouting priority dstnat; }
add rule ip cni_hostport prerouting fib daddr type local jump hostports
`)
	for i := range services {
		fmt.Fprintf(&rules, `add chain ip kube-proxy endpoint-%[1]d
add rule ip kube-proxy endpoint-%[1]d meta l4proto tcp dnat to 10.244.%[2]d.%[3]d:8080
add chain ip kube-proxy service-%[1]d
add rule ip kube-proxy service-%[1]d goto endpoint-%[1]d
add element ip kube-proxy service-ips { 10.96.%[2]d.%[3]d . tcp . 80 : goto service-%[1]d }
`, i, i/256, i%256)
	}
	for i := range hostPorts {
		fmt.Fprintf(&rules, "add rule ip cni_hostport hostports tcp dport %d dnat to 10.244.200.%d:80\n", 9000+i, i)
	}
	return rules.String()
}

// TestTrace asks a real agent about a node that has many Services and a full table of flows.
func TestTrace(t *testing.T) {
	for store, tools := range map[port.Store]struct{ load, rules, list string }{
		port.IPTablesNFT:    {"iptables-nft-restore", natRules(services), "iptables-nft-save"},
		port.IPTablesLegacy: {"iptables-legacy-restore", natRules(services), "iptables-legacy-save"},
		port.NFTables:       {"nft -f -", nftablesRules(), "nft list ruleset"},
	} {
		t.Run(string(store), func(t *testing.T) {
			testenv.Root(t)
			hosttest.RoomForFlows(t, trackedFlows)
			if hosttest.Isolated(t, "conntrack", strings.Fields(tools.load)[0]) {
				hosttest.Run(t, tools.load, tools.rules)
				measureTraces(t, tools.list)
			}
		})
	}
}

func measureTraces(t *testing.T, listRules string) {
	hosttest.Sysctl(t, "ip_forward", "1")
	hosttest.Run(t, "ip -batch -", "link add eth0 up type veth peer outside\nlink set outside up\n"+
		"addr add 192.0.2.1/24 dev eth0\nroute add default via 192.0.2.2\n")
	hosttest.FillFlows(t, trackedFlows, netip.MustParseAddrPort("192.0.2.1:8125"), netip.MustParseAddrPort("10.244.200.99:8125"))
	// The chart's limit of 128 MiB gives this.
	t.Setenv("GOMEMLIMIT", "115MiB")
	a := startAggregator(t).startAgent("node", hosttest.CgroupRoot(t), true, hostPorts)

	var results table
	elapsed := func(work func()) time.Duration {
		start := time.Now()
		work()
		return time.Since(start)
	}
	peers := elapsed(func() { hosttest.Run(t, listRules, "") })
	peers += elapsed(func() { hosttest.Run(t, "conntrack -L -p udp --dport 1", "") })
	results.add(listRules+" and conntrack -L", peers.Round(time.Millisecond).String())
	for _, question := range []struct {
		name  string
		place query.Place
		// says is in the answer if it has read all that it should.
		says string
	}{
		{"a hostPort, of any protocol", query.Place{Port: 9019}, "10.244.200.19:80"},
		{"the last Service", query.Place{Protocol: port.TCP, Address: lastService, Port: 80}, ":8080"},
		{"the port that has all the flows", query.Place{Port: 8125}, fmt.Sprint(trackedFlows, " UDP flows")},
	} {
		var answer report.Why
		took := elapsed(func() {
			var err error
			answer, err = a.client.Why(t.Context(), query.Why{Places: []query.Place{question.place}})
			hosttest.Must(t, err)
		})
		gaps := answer.Coverage.Without(port.SourceBinds).Gaps
		if len(gaps) == 0 && (!strings.Contains(fmt.Sprint(answer.Nodes), question.says) || len(answer.Nodes[0].Paths) == 0) {
			t.Errorf("%s: %+v", question.name, answer)
		}
		results.add("why, "+question.name, fmt.Sprintf("%s, %.2f of the peers; gaps: %v", took.Round(time.Millisecond), took.Seconds()/peers.Seconds(), gaps))
	}
	results.add("agent, resident at peak", fmt.Sprintf("%.1f MiB", a.mebibytes("VmHWM:")))
	results.print("time on the clock")
}
