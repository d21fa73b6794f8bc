//go:build linux

package forward

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/model/port"
)

// twoLinks returns a reader of a node that has two links to the outside, and one to containers.
func twoLinks(t *testing.T) *Reader {
	hosttest.Run(t, "ip -batch -", "link add eth0 type veth peer eth1\nlink add docker0 type bridge\n"+
		"addr add 10.0.0.1/24 dev eth0\naddr add 10.9.0.1/24 dev eth1\naddr add 172.17.0.1/16 dev docker0\n")
	watcher, reader := links.Watch(), NewReader()
	defer watcher.Close()
	t.Cleanup(reader.Close)
	reader.SetLinks(watcher.Table())
	return reader
}

// wantReach waits for a running reader to list these forwards, with what each takes.
func wantReach(t *testing.T, reader *Reader, want string) {
	t.Helper()
	want = strings.TrimSpace(strings.ReplaceAll(want, "\t", ""))
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		reader.Refresh()
		forwards, err := reader.Forwards()
		hosttest.Must(t, err)
		var lines []string
		for _, f := range forwards {
			line := fmt.Sprint(f.Protocol, " ", f.Addr, " ", f.Ports(), " > ", f.Target, " ", f.Writer, " ", f.Chain)
			for i, flag := range []bool{f.Ahead, f.Transit, f.Blanket, f.Partial} {
				if flag {
					line += []string{" ahead", " transit", " blanket", " partial"}[i]
				}
			}
			if !f.Exempt.IsZero() {
				line += fmt.Sprint(" exempt in ", f.Exempt.Chain, f.Exempt.Comment)
			}
			lines = append(lines, line)
		}
		if diff := cmp.Diff(want, strings.Join(lines, "\n")); diff == "" {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("forwards (-want +got):\n%s", diff)
		}
	}
}

func TestAnybodysRulesInIPTables(t *testing.T) {
	eachIPTables(t, func(t iptables) {
		reader := twoLinks(t.T)
		hosttest.Run(t.T, string(t.store)+"-restore", `*nat
:KUBE-SERVICES -
:NETAVARK-DN-1 -
:unused -
-A PREROUTING -p tcp --dport 6443 -j REDIRECT --to-ports 7443
-A PREROUTING -j KUBE-SERVICES
-A PREROUTING -m addrtype --dst-type LOCAL -p udp -m multiport --dports 53,6000:6100 -j DNAT --to-destination 10.5.0.2
-A PREROUTING -i eth1 -p tcp --dport 81 -j DNAT --to-destination 10.5.0.2:80
-A PREROUTING -d 10.0.0.0/24 -p tcp --dport 82 -j DNAT --to-destination 10.5.0.2:80
-A PREROUTING -s 192.0.2.0/24 -d 10.0.0.1 -p tcp --dport 83 -j DNAT --to-destination 10.5.0.2:80
-A PREROUTING ! -s 10.244.0.0/16 -d 10.0.0.1 -p tcp --dport 84 -j NETAVARK-DN-1
-A PREROUTING -d 10.0.0.1 -p tcp --dport 85 -m limit --limit 1/s -j REDIRECT --to-ports 86
-A PREROUTING -i docker0 -p tcp --dport 90 -j REDIRECT --to-ports 3128
-A PREROUTING -d 169.254.169.254 -p tcp --dport 80 -j DNAT --to-destination 10.0.0.1:8181
-A PREROUTING -m addrtype ! --dst-type LOCAL -p tcp --dport 91 -j REDIRECT --to-ports 3128
-A PREROUTING ! -s 10.244.0.0/16 -p tcp --dport 101 -j REDIRECT --to-ports 3128
-A PREROUTING ! -d 10.244.0.0/16 -p tcp --dport 102 -j REDIRECT --to-ports 3128
-A PREROUTING ! -i docker0 -p tcp --dport 103 -j REDIRECT --to-ports 3128
-A PREROUTING -d 10.244.0.0/16 -p tcp --dport 104 -j RETURN
-A PREROUTING -p tcp --dport 104 -j REDIRECT --to-ports 3128
-A PREROUTING -p tcp --dport 105 -m limit --limit 1/s -j REDIRECT --to-ports 3128
-A OUTPUT -p tcp --dport 92 -j REDIRECT --to-ports 93
-A KUBE-SERVICES -p tcp --dport 30080 -j DNAT --to-destination 10.244.0.2:80
-A NETAVARK-DN-1 -p tcp -j DNAT --to-destination 10.88.0.2:80
-A unused -p tcp --dport 94 -j DNAT --to-destination 10.5.0.2:80
COMMIT
`)
		wantReach(t.T, reader, `TCP 0.0.0.0 6443 > 0.0.0.0:7443 other PREROUTING ahead transit blanket
			UDP 0.0.0.0 53 > 10.5.0.2:53 other PREROUTING
			UDP 0.0.0.0 6000-6100 > 10.5.0.2:0 other PREROUTING
			TCP 10.9.0.1 81 > 10.5.0.2:80 other PREROUTING transit
			TCP 10.0.0.1 82 > 10.5.0.2:80 other PREROUTING
			TCP 10.0.0.1 83 > 10.5.0.2:80 other PREROUTING partial
			TCP 10.0.0.1 84 > 10.88.0.2:80 netavark NETAVARK-DN-1
			TCP 10.0.0.1 85 > 0.0.0.0:86 other PREROUTING partial
			TCP 0.0.0.0 101 > 0.0.0.0:3128 other PREROUTING transit
			TCP 0.0.0.0 102 > 0.0.0.0:3128 other PREROUTING transit
			TCP 0.0.0.0 103 > 0.0.0.0:3128 other PREROUTING transit
			TCP 0.0.0.0 104 > 0.0.0.0:3128 other PREROUTING transit
			TCP 0.0.0.0 105 > 0.0.0.0:3128 other PREROUTING transit partial`)
		if forwards, _ := reader.Forwards(); forwards[1].Rule() != (port.Rule{Store: t.store, Table: "nat", Chain: "PREROUTING", Number: 3, Writer: port.OtherWriter}) {
			t.Errorf("the rule is named %+v", forwards[1].Rule())
		}
	})
}

func TestAnybodysRulesInNFTables(t *testing.T) {
	if !hosttest.Isolated(t, "nft") {
		return
	}
	reader := twoLinks(t)
	wantReach(t, reader, "")
	hosttest.Run(t, "nft -f -", `
table ip kube-proxy {
	chain nat-prerouting { type nat hook prerouting priority dstnat; tcp dport 30080 dnat to 10.244.0.2:80; }
}
table ip cni_hostport {
	chain prerouting { type nat hook prerouting priority dstnat; jump hostports; }
	chain hostports { tcp dport 80 dnat to 10.244.0.3:80; }
}
table inet firewalld {
	chain nat_PREROUTING { type nat hook prerouting priority dstnat + 10; iifname vmap { "docker0" : accept }; goto nat_PRE_public_allow; }
	chain nat_PRE_public_allow { meta nfproto ipv4 tcp dport 22 redirect to :2222; }
}
table ip nat {
	map ports { type inet_service : ipv4_addr . inet_service; elements = { 5000 : 10.5.0.2 . 53 } }
	chain mine { type nat hook prerouting priority -150; fib daddr type local meta l4proto udp dnat ip addr . port to udp dport map @ports; }
	chain loose { type nat hook prerouting priority -140; tcp dport 443 redirect to :8443; }
}
`)
	wantReach(t, reader, `UDP 0.0.0.0 5000 > 10.5.0.2:53 other mine ahead
		TCP 0.0.0.0 443 > 0.0.0.0:8443 other loose ahead transit blanket
		TCP 0.0.0.0 80 > 10.244.0.3:80 portmap hostports ahead transit
		TCP 0.0.0.0 22 > 0.0.0.0:2222 firewalld nat_PRE_public_allow transit`)
	if forwards, _ := reader.Forwards(); forwards[0].Store != port.NFTables || forwards[0].Table != "ip nat" || forwards[0].Number == 0 {
		t.Errorf("the rule is named %+v", forwards[0].Rule())
	}
}

func TestAnExemptionIsToldFromAMissingJump(t *testing.T) {
	eachIPTables(t, func(t iptables) {
		reader := twoLinks(t.T)
		hosttest.Run(t.T, string(t.store)+"-restore", `*nat
:CNI-HOSTPORT-DNAT -
:CNI-DN-1 -
:CNI-DN-2 -
:CNI-DN-3 -
-A PREROUTING -p tcp -m multiport --dports 80,82 -m comment --comment private -j ACCEPT
-A PREROUTING -s 192.0.2.0/24 -j RETURN
-A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT
-A CNI-HOSTPORT-DNAT -p tcp --dport 80 -j CNI-DN-1
-A CNI-HOSTPORT-DNAT -p tcp --dport 81 -j CNI-DN-2
-A CNI-DN-1 -p tcp --dport 80 -j DNAT --to-destination 10.244.0.1:80
-A CNI-DN-2 -p tcp --dport 81 -j DNAT --to-destination 10.244.0.2:80
-A CNI-DN-3 -p tcp --dport 82 -j DNAT --to-destination 10.244.0.3:80
COMMIT
`)
		wantReach(t.T, reader, `TCP 0.0.0.0 81 > 10.244.0.2:80 portmap CNI-DN-2
			TCP 0.0.0.0 80 > 10.244.0.1:80 portmap CNI-DN-1 exempt in PREROUTING
			TCP 0.0.0.0 82 > 10.244.0.3:80 portmap CNI-DN-3`)
	})
}
