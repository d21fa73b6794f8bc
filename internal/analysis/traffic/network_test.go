//go:build linux

package traffic_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

func TestMain(m *testing.M) { hosttest.Main(m) }

// The node's addresses on eth0. No listener or rule names the spare ones.
const (
	nodeIPv4, secondIPv4, spareIPv4 = "192.0.2.1", "192.0.2.2", "192.0.2.3"
	nodeIPv6, spareIPv6             = "2001:db8::1", "2001:db8::3"
)

// timeout is how long a packet that should arrive is waited for.
const timeout = 5 * time.Second

// peer is a pod or the outside: a namespace at the far end of one of the node's links.
type peer struct {
	hosttest.Namespace
	ipv4, ipv6 netip.Addr
}

// network is what surrounds the node, which is the test's own namespace.
type network struct {
	outside peer
	pods    []peer
}

func newNetwork(t *testing.T, pods int) network {
	t.Helper()
	hosttest.Sysctl(t, "ip_forward", "1")
	setIPv6(t, "all/forwarding", "1")
	n := network{outside: addPeer(t, "eth0", nodeIPv4, nodeIPv6)}
	ip(t, "addr add "+secondIPv4+"/24 dev eth0", "addr add "+spareIPv4+"/24 dev eth0",
		"addr add "+spareIPv6+"/64 dev eth0 nodad")
	// The outside has no loopback of its own, so it sends packets for those addresses to the node too.
	n.outside.Do(t, func() { hosttest.Sysctl(t, "conf/eth0/route_localnet", "1") })
	for i := range pods {
		pod := addPeer(t, fmt.Sprint("pod", i), fmt.Sprintf("10.244.%d.1", i), fmt.Sprintf("fd00:%d::1", i))
		n.pods = append(n.pods, pod)
	}
	return n
}

// addPeer gives the node a link with these addresses, and returns once the peer can reach them.
func addPeer(t *testing.T, link, gateway4, gateway6 string) peer {
	t.Helper()
	child := hosttest.Child{Name: link, OwnNetwork: true}.Start(t)
	p := peer{hosttest.Namespace(child.PID()), peerAddr(gateway4), peerAddr(gateway6)}
	configure := func(link, ipv4, ipv6 string) {
		setIPv6(t, link+"/accept_dad", "0")
		// A new namespace inherits this setting from the machine.
		hosttest.Sysctl(t, "conf/all/route_localnet", "0")
		hosttest.Sysctl(t, "conf/"+link+"/route_localnet", "0")
		ip(t, "addr add "+ipv4+"/24 dev "+link, "addr add "+ipv6+"/64 dev "+link+" nodad", "link set "+link+" up")
	}
	ip(t, fmt.Sprintf("link add %s type veth peer eth0 netns %d", link, p.Namespace))
	configure(link, gateway4, gateway6)
	p.Do(t, func() {
		configure("eth0", p.ipv4.String(), p.ipv6.String())
		ip(t, "route add default via "+gateway4, "route add default via "+gateway6)
	})
	for _, gateway := range []string{gateway4, gateway6} {
		address := netip.AddrPortFrom(netip.MustParseAddr(gateway), 80).String()
		listener := hosttest.Listen(t, hosttest.At(port.TCP, address))
		if !child.Do(t, "dial "+address) {
			t.Fatalf("%s cannot be reached over %s", address, link)
		}
		listener.Close()
	}
	return p
}

// peerAddr is an address in the gateway's subnet.
func peerAddr(gateway string) netip.Addr {
	raw := netip.MustParseAddr(gateway).AsSlice()
	raw[len(raw)-1] = 100
	addr, _ := netip.AddrFromSlice(raw)
	return addr
}

func ip(t *testing.T, commands ...string) {
	t.Helper()
	hosttest.Run(t, "ip -batch -", strings.Join(commands, "\n")+"\n")
}

func setIPv6(t *testing.T, name, value string) {
	t.Helper()
	hosttest.Must(t, os.WriteFile("/proc/sys/net/ipv6/conf/"+name, []byte(value), 0))
}

// portmap is the real plugin, set to write to one store.
type portmap struct{ program, backend, path string }

func newPortmap(t *testing.T, store port.Store) portmap {
	t.Helper()
	tools := cmp.Or(os.Getenv("LAB_TOOLS"), filepath.Join(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "lab-tools"))
	programs, _ := filepath.Glob(filepath.Join(tools, "cni-v*", "portmap"))
	if len(programs) == 0 {
		testenv.Skip(t, "needs the portmap plugin, from test/lab/lab install")
	}
	program := programs[len(programs)-1]
	if store == port.NFTables {
		testenv.Tool(t, "nft")
		return portmap{program, "nftables", os.Getenv("PATH")}
	}
	// The plugin runs whichever kind of iptables is first on the PATH.
	dir := t.TempDir()
	for _, name := range []string{"iptables", "ip6tables"} {
		kind := strings.Replace(string(store), "iptables", name, 1)
		hosttest.Must(t, os.Symlink(testenv.Tool(t, kind), filepath.Join(dir, name)))
	}
	return portmap{program, "iptables", dir + ":" + os.Getenv("PATH")}
}

// mapping is a hostPort as the runtime gives it to the plugin.
type mapping struct {
	Protocol      string `json:"protocol"`
	HostIP        string `json:"hostIP,omitempty"`
	HostPort      uint16 `json:"hostPort"`
	ContainerPort uint16 `json:"containerPort"`
}

func (p portmap) add(t *testing.T, pod peer, mappings []mapping) {
	t.Helper()
	list, err := json.Marshal(mappings)
	hosttest.Must(t, err)
	netns := fmt.Sprintf("/proc/%d/ns/net", pod.Namespace)
	command := exec.Command(p.program)
	command.Env = append(os.Environ(), "CNI_COMMAND=ADD", fmt.Sprintf("CNI_CONTAINERID=%064x", pod.Namespace),
		"CNI_NETNS="+netns, "CNI_IFNAME=eth0", "CNI_PATH="+filepath.Dir(p.program), "PATH="+p.path)
	command.Stdin = strings.NewReader(fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "test", "type": "portmap",
		"backend": %q, "runtimeConfig": {"portMappings": %s},
		"prevResult": {"cniVersion": "1.0.0", "interfaces": [{"name": "eth0", "sandbox": %q}],
			"ips": [{"interface": 0, "address": "%s/24"}, {"interface": 0, "address": "%s/64"}]}}`,
		p.backend, list, netns, pod.ipv4, pod.ipv6))
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("portmap: %v\n%s", err, output)
	}
}

// receiver is a listener on the node or in a pod.
type receiver struct {
	fd       int
	protocol port.Protocol
	name     string
}

// openSocket returns a non-blocking socket that lasts until the test ends.
func openSocket(t *testing.T, protocol port.Protocol, addr netip.Addr) int {
	t.Helper()
	domain, kind := unix.AF_INET6, unix.SOCK_STREAM
	if addr.Is4() {
		domain = unix.AF_INET
	}
	if protocol == port.UDP {
		kind = unix.SOCK_DGRAM
	}
	fd, err := unix.Socket(domain, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	hosttest.Must(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	return fd
}

// listen sets the reuse option unless it is zero. It returns false if another socket holds the address,
// or the device cannot have it.
func listen(t *testing.T, bind port.Bind, reuse int, name string) (receiver, bool) {
	t.Helper()
	fd := openSocket(t, bind.Protocol, bind.Addr)
	if bind.Stack == port.V6Only {
		hosttest.Must(t, unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, 1))
	}
	if reuse != 0 {
		hosttest.Must(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, reuse, 1))
	}
	hosttest.Must(t, unix.BindToDevice(fd, bind.Device))
	err := unix.Bind(fd, hosttest.Sockaddr(bind.Addr, bind.Port))
	if err == nil && bind.Protocol == port.TCP {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if errors.Is(err, unix.EADDRINUSE) || errors.Is(err, unix.EADDRNOTAVAIL) && bind.Device != "" {
		return receiver{}, false
	}
	hosttest.Must(t, err)
	return receiver{fd, bind.Protocol, name}, true
}

// drain returns the source ports of the connections or datagrams that have arrived since the last call.
func (r receiver) drain(t *testing.T) (sources []uint16) {
	t.Helper()
	for {
		from, err := r.next()
		if errors.Is(err, unix.EAGAIN) {
			return sources
		}
		hosttest.Must(t, err)
		switch from := from.(type) {
		case *unix.SockaddrInet4:
			sources = append(sources, uint16(from.Port))
		case *unix.SockaddrInet6:
			sources = append(sources, uint16(from.Port))
		}
	}
}

func (r receiver) next() (unix.Sockaddr, error) {
	if r.protocol == port.UDP {
		_, from, err := unix.Recvfrom(r.fd, make([]byte, 1), 0)
		return from, err
	}
	connection, from, err := unix.Accept4(r.fd, unix.SOCK_CLOEXEC)
	if err == nil {
		unix.Close(connection)
	}
	return from, err
}

// send starts a connection or sends a datagram, and does not wait for what becomes of it.
func send(t *testing.T, source uint16, key port.Key, to netip.Addr) {
	t.Helper()
	fd := openSocket(t, key.Protocol, to)
	hosttest.Must(t, unix.Bind(fd, hosttest.Sockaddr(wildcardOf(to), source)))
	err := unix.Connect(fd, hosttest.Sockaddr(to, key.Port))
	if err == nil && key.Protocol == port.UDP {
		_, err = unix.Write(fd, []byte{0})
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		t.Fatalf("sending to %s: %v", key.At(to), err)
	}
}

func wildcardOf(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// translations has, by source port, the destination that NAT gave each packet whose port it changed.
func translations(t *testing.T) map[uint16]netip.AddrPort {
	t.Helper()
	targets := map[uint16]netip.AddrPort{}
	for _, family := range []netlink.InetFamily{unix.AF_INET, unix.AF_INET6} {
		flows, err := netlink.ConntrackTableList(netlink.ConntrackTable, family)
		hosttest.Must(t, err)
		for _, flow := range flows {
			if flow.Reverse.SrcPort != flow.Forward.DstPort {
				addr, _ := netip.AddrFromSlice(flow.Reverse.SrcIP)
				targets[flow.Forward.SrcPort] = netip.AddrPortFrom(addr.Unmap(), flow.Reverse.SrcPort)
			}
		}
	}
	return targets
}
