//go:build linux && allmodules

package host

import (
	"net/netip"
	"os"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
)

// These tests need parts that many kernels are built without. hosttest/on-kernel runs them.

func TestGeneveAndWireGuard(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	scanner := newScanner(t, Options{})
	addLink(t, &netlink.Geneve{LinkAttrs: netlink.LinkAttrs{Name: "genev_sys"}, FlowBased: true, Dport: 6081})
	addLink(t, &netlink.Wireguard{LinkAttrs: netlink.LinkAttrs{Name: "wg0"}})
	equal(t, "Geneve", ownerOn(scan(scanner), 6081), port.Owner{Kernel: true, Link: "genev_sys"})

	family, err := netlink.GenlFamilyGet(unix.WG_GENL_NAME)
	hosttest.Must(t, err)
	request := nl.NewNetlinkRequest(int(family.ID), unix.NLM_F_ACK)
	request.AddData(&nl.Genlmsg{Command: unix.WG_CMD_SET_DEVICE, Version: unix.WG_GENL_VERSION})
	request.AddData(nl.NewRtAttr(unix.WGDEVICE_A_IFNAME, nl.ZeroTerminated("wg0")))
	request.AddData(nl.NewRtAttr(unix.WGDEVICE_A_LISTEN_PORT, nl.Uint16Attr(51820)))
	_, err = request.Execute(unix.NETLINK_GENERIC, 0)
	hosttest.Must(t, err)
	equal(t, "WireGuard", ownerOn(scan(scanner), 51820), port.Owner{Kernel: true, Link: "wg0"})
	equal(t, "gap", gapOf(scan(scanner), port.SourceOwners), "")
}

func TestSCTP(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	scanner := newScanner(t, Options{})
	scan(scanner)
	listen := func(number uint16, addresses ...string) {
		domain := unix.AF_INET6
		if netip.MustParseAddr(addresses[0]).Is4() {
			domain = unix.AF_INET
		}
		fd, err := unix.Socket(domain, unix.SOCK_STREAM, unix.IPPROTO_SCTP)
		hosttest.Must(t, err)
		t.Cleanup(func() { unix.Close(fd) })
		hosttest.Must(t, unix.Bind(fd, hosttest.Sockaddr(netip.MustParseAddr(addresses[0]), number)))
		for _, address := range addresses[1:] {
			const bindxAdd = 100 // SCTP_SOCKOPT_BINDX_ADD, which takes a struct sockaddr_in
			sockaddr := append([]byte{unix.AF_INET, 0, byte(number >> 8), byte(number)},
				netip.MustParseAddr(address).AsSlice()...)
			hosttest.Must(t, unix.SetsockoptString(fd, unix.IPPROTO_SCTP, bindxAdd, string(append(sockaddr, make([]byte, 8)...))))
		}
		hosttest.Must(t, unix.Listen(fd, 1))
	}
	listen(3868, "0.0.0.0")
	listen(3869, "::1")
	listen(3870, "127.0.0.1", "127.0.0.2")
	describe := func(sockets []port.Socket) (addresses []string) {
		for _, s := range sockets {
			addresses = append(addresses, s.At(s.Addr))
			equal(t, "owner", s.Owner.PID, int32(os.Getpid()))
		}
		return addresses
	}
	want := []string{"SCTP 0.0.0.0:3868", "SCTP [::1]:3869", "SCTP 127.0.0.1:3870", "SCTP 127.0.0.2:3870"}
	equal(t, "in a scan", describe(scan(scanner).Sockets), want)
	equal(t, "in a probe", describe(scanner.Probe(port.Ranges{{From: 3869, To: 3870}}).Sockets), want[1:])
}
