//go:build bench && linux

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/host/forward"
	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

const hostPorts = 20

// natRules has the shape of kube-proxy's rules for Services of one endpoint, and of portmap's.
func natRules(services int) string {
	var chains, rules strings.Builder
	chains.WriteString("*nat\n:KUBE-SERVICES -\n:KUBE-MARK-MASQ -\n:CNI-HOSTPORT-DNAT -\n")
	rules.WriteString("-A PREROUTING -j KUBE-SERVICES\n-A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT\n")
	for i := range services {
		fmt.Fprintf(&chains, ":KUBE-SVC-%016d -\n:KUBE-SEP-%016[1]d -\n", i)
		fmt.Fprintf(&rules, `-A KUBE-SERVICES -d 10.96.%[2]d.%[3]d -p tcp -m comment --comment default/s%[1]d --dport 80 -j KUBE-SVC-%016[1]d
-A KUBE-SVC-%016[1]d ! -s 10.244.0.0/16 -d 10.96.%[2]d.%[3]d -p tcp --dport 80 -j KUBE-MARK-MASQ
-A KUBE-SVC-%016[1]d -j KUBE-SEP-%016[1]d
-A KUBE-SEP-%016[1]d -s 10.244.%[2]d.%[3]d -j KUBE-MARK-MASQ
-A KUBE-SEP-%016[1]d -p tcp -j DNAT --to-destination 10.244.%[2]d.%[3]d:8080
`, i, i/256, i%256)
	}
	for i := range hostPorts {
		fmt.Fprintf(&chains, ":CNI-DN-%d -\n", i)
		fmt.Fprintf(&rules, `-A CNI-HOSTPORT-DNAT -p tcp -m comment --comment "dnat name: \"net\" id: \"%[1]d\"" -m multiport --dports %[2]d -j CNI-DN-%[1]d
-A CNI-DN-%[1]d -p tcp --dport %[2]d -j DNAT --to-destination 10.244.200.%[1]d:80
`, i, 9000+i)
	}
	return chains.String() + rules.String() + "COMMIT\n"
}

func TestForwards(t *testing.T) {
	for _, store := range []port.Store{port.IPTablesNFT, port.IPTablesLegacy} {
		t.Run(string(store), func(t *testing.T) {
			testenv.Root(t)
			if hosttest.Isolated(t, string(store)) {
				measureForwards(t, string(store))
			}
		})
	}
}

func measureForwards(t *testing.T, iptables string) {
	hosttest.Run(t, iptables+"-restore", natRules(10_000))
	open := func() *forward.Reader {
		reader := forward.NewReader()
		reader.Refresh()
		if forwards, err := reader.Forwards(); err != nil || len(forwards) != hostPorts || !forwards[hostPorts-1].Reached {
			t.Fatalf("%d forwards: %v", len(forwards), err)
		}
		return reader
	}
	var results table
	save := median(3, func() { hosttest.Run(t, iptables+"-save -t nat", "") })
	results.add(iptables+"-save, 10,000 Services", compareCost(save, save))
	results.add("first read", compareCost(median(5, func() { open().Close() }), save))
	reader := open()
	defer reader.Close()
	results.add("nothing changed", compareCost(median(501, func() { reader.Refresh() }), save))

	change := func() {
		hosttest.Run(t, iptables+"-restore --noflush", "*nat\n-A OUTPUT -p tcp --dport 1 -j RETURN\nCOMMIT\n")
	}
	change()
	// A reader paces itself, so only the refresh that reads counts.
	var last cost
	for reread := false; !reread; time.Sleep(50 * time.Millisecond) {
		last = measure(func() { reread = reader.Refresh() })
	}
	results.add("after a change", compareCost(last, save))

	a := startAggregator(t).startAgent("node", hosttest.CgroupRoot(t), true, hostPorts)
	a.observe(&results, "agent, a change every 5 s: ", func(window time.Duration) {
		for start := time.Now(); time.Since(start) < window; {
			next := time.After(5 * time.Second)
			change()
			<-next
		}
	})
	results.print(costLegend)
}
