//go:build linux

package rulesets

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
)

// family has the addresses of one IP version.
type family struct {
	// nft is the family's name in nftables, and iptables that of its program.
	nft, iptables string
	// node has the first and second address of the uplink, and one that is on lo, as a virtual IP is.
	node [3]string
	// gateways are the node's addresses on the links of the pods.
	gateways, pods [2]string
	// sources are the outside's addresses. The first is the node's router.
	sources [4]string
	// neighbour is another machine on the uplink. The node has no route to unreachable.
	neighbour, unreachable, loopback string
	// subnet is the length of each link's prefix.
	subnet int
}

var (
	ipv4 = &family{
		nft: "ip", iptables: "iptables", subnet: 24,
		node:     [...]string{"192.0.2.1", "192.0.2.2", "198.18.0.1"},
		gateways: [...]string{"10.244.0.1", "10.244.1.1"}, pods: [...]string{"10.244.0.100", "10.244.1.100"},
		sources:   [...]string{"192.0.2.100", "198.51.100.7", "198.51.100.200", "10.1.2.3"},
		neighbour: "192.0.2.50", unreachable: "10.99.0.5", loopback: "127.0.0.1",
	}
	ipv6 = &family{
		nft: "ip6", iptables: "ip6tables", subnet: 64,
		node:     [...]string{"2001:db8::1", "2001:db8::2", "2001:db8:f::1"},
		gateways: [...]string{"fd00:a::1", "fd00:b::1"}, pods: [...]string{"fd00:a::100", "fd00:b::100"},
		sources:   [...]string{"2001:db8::100", "2001:db8:1::7", "2001:db8:1::8000:1", "fd12::3"},
		neighbour: "2001:db8::50", unreachable: "fd99::5", loopback: "::1",
	}
	families = []*family{ipv4, ipv6}
)

func familyOf(addr netip.Addr) *family {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

const (
	uplink           = "eth0"
	nodeMAC, peerMAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
)

var podLinks = [...]string{"cali12ab", "veth34cd"}

// network is what surrounds the node, which is the test's own namespace.
type network struct {
	outside    hosttest.Namespace
	pods       [2]hosttest.Namespace
	sourcePort uint16
}

// newNetwork makes every neighbour permanent, so that rules which drop ARP or ICMPv6 delay no packet.
func newNetwork(t *testing.T) *network {
	resetSysctls(t)
	n := &network{outside: addPeer(t, uplink), sourcePort: firstSourcePort}
	for i, link := range podLinks {
		n.pods[i] = addPeer(t, link)
	}
	for _, f := range families {
		ip(t, f.address(f.node[0], uplink), f.address(f.node[1], uplink), "addr add "+f.node[2]+" dev lo",
			neighbour(f.sources[0], peerMAC, uplink), neighbour(f.neighbour, peerMAC, uplink),
			"route add default via "+f.sources[0], "route add unreachable "+f.unreachable)
		n.outside.Do(t, func() {
			for _, addr := range append(f.sources[:], f.neighbour) {
				ip(t, f.address(addr, "eth0"))
			}
			ip(t, neighbour(f.node[0], nodeMAC, "eth0"), neighbour(f.node[1], nodeMAC, "eth0"),
				"route add default via "+f.node[0])
			// What the node sends on to the neighbour comes from an address of this same namespace.
			sysctl(t, "ipv4/conf/all/accept_local=1")
		})
		for i, link := range podLinks {
			ip(t, f.address(f.gateways[i], link), neighbour(f.pods[i], peerMAC, link))
			n.pods[i].Do(t, func() {
				ip(t, f.address(f.pods[i], "eth0"), neighbour(f.gateways[i], nodeMAC, "eth0"),
					"route add default via "+f.gateways[i])
			})
		}
	}
	return n
}

func addPeer(t *testing.T, link string) hosttest.Namespace {
	peer := hosttest.Namespace(hosttest.Child{Name: link, OwnNetwork: true}.Start(t).PID())
	peer.Do(t, func() { resetSysctls(t) })
	ip(t, fmt.Sprintf("link add %s address %s type veth peer eth0 address %s netns %d", link, nodeMAC, peerMAC, peer),
		"link set "+link+" up")
	peer.Do(t, func() { ip(t, "link set lo up", "link set eth0 up") })
	return peer
}

// resetSysctls undoes what a new namespace inherits from the machine.
func resetSysctls(t *testing.T) {
	for _, device := range []string{"all", "default"} {
		sysctl(t, "ipv4/conf/"+device+"/route_localnet=0", "ipv4/conf/"+device+"/rp_filter=0",
			"ipv4/conf/"+device+"/forwarding=0", "ipv6/conf/"+device+"/accept_dad=0")
	}
}

func (f *family) address(addr, link string) string {
	command := fmt.Sprintf("addr add %s/%d dev %s", addr, f.subnet, link)
	if f == ipv6 {
		command += " nodad"
	}
	return command
}

func neighbour(addr, mac, link string) string {
	return fmt.Sprintf("neigh add %s lladdr %s dev %s nud permanent", addr, mac, link)
}

func ip(t *testing.T, commands ...string) {
	t.Helper()
	hosttest.Run(t, "ip -batch -", strings.Join(commands, "\n")+"\n")
}

// sysctl takes settings under net, such as "ipv4/ip_forward=1".
func sysctl(t *testing.T, settings ...string) {
	t.Helper()
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		hosttest.Must(t, os.WriteFile("/proc/sys/net/"+name, []byte(value), 0))
	}
}

// Linux's ephemeral ports.
const firstSourcePort, lastSourcePort = 32768, 60999

// packet is the first of a connection. Its source port identifies it.
type packet struct {
	from netip.AddrPort
	to   port.Destination
}

func (p packet) String() string { return fmt.Sprintf("%s from %s", p.to, p.from) }

// send sends a packet from each source to each destination, and does not wait for what becomes of them.
func (n *network) send(t *testing.T, destinations []port.Destination) (packets []packet) {
	if int(n.sourcePort)+len(destinations)*len(ipv4.sources) > lastSourcePort {
		// A packet that matches a tracked flow is not a first one.
		hosttest.Must(t, netlink.ConntrackTableFlush(netlink.ConntrackTable))
		n.sourcePort = firstSourcePort
	}
	n.outside.Do(t, func() {
		for _, to := range destinations {
			for _, source := range familyOf(to.Addr).sources {
				p := packet{netip.AddrPortFrom(netip.MustParseAddr(source), n.sourcePort), to}
				n.sourcePort++
				p.send(t)
				packets = append(packets, p)
			}
		}
	})
	return packets
}

// send closes its socket at once, so that a SYN is not repeated.
func (p packet) send(t *testing.T) {
	fd, err := hosttest.Bind(port.Bind{Key: port.Key{Protocol: p.to.Protocol, Port: p.from.Port()}, Addr: p.from.Addr()})
	hosttest.Must(t, err)
	defer unix.Close(fd)
	hosttest.Must(t, unix.SetNonblock(fd, true))
	err = unix.Connect(fd, hosttest.Sockaddr(p.to.Addr, p.to.Port))
	if err == nil && p.to.Protocol == port.UDP {
		_, err = unix.Write(fd, make([]byte, recordedHeader))
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		t.Fatalf("sending to %s: %v", p, err)
	}
}
