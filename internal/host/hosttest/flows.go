//go:build linux

package hosttest

import (
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/wire"
	"github.com/portdrift/portdrift/internal/testenv"
)

const flowLimitFile = "/proc/sys/net/netfilter/nf_conntrack_max"

// RoomForFlows raises nf_conntrack_max, if it is not above n, until the test ends. The setting is the whole machine's
// and only root in the first network namespace can change it, so call this before Isolated.
func RoomForFlows(t *testing.T, n int) {
	t.Helper()
	if os.Getenv(isolatedVariable) != "" {
		return
	}
	// The lock keeps one test from lowering the limit under another.
	lock, err := os.Open(flowLimitFile)
	if err != nil {
		testenv.Skip(t, "needs conntrack: "+err.Error())
	}
	t.Cleanup(func() { lock.Close() })
	Must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	before := flowLimit(t)
	if before == 0 || before > n {
		return
	}
	if err := os.WriteFile(flowLimitFile, []byte(strconv.Itoa(2*n)), 0); err != nil {
		testenv.Skip(t, "needs to raise nf_conntrack_max: "+err.Error())
	}
	t.Cleanup(func() { Must(t, os.WriteFile(flowLimitFile, []byte(strconv.Itoa(before)), 0)) })
}

// FillFlows adds n UDP flows to the conntrack table of the calling thread's network namespace, which must be the
// test's own. They go to one destination, lead to one target and last ten minutes. No packet is sent. Their sources
// are in 198.18.0.0/16 or 2001:db8::/112, and are the same in each call, so each call needs a destination and a
// target of its own.
func FillFlows(t *testing.T, n int, to, target netip.AddrPort) {
	t.Helper()
	if limit := flowLimit(t); limit != 0 && n > limit {
		testenv.Skip(t, "needs a higher nf_conntrack_max: see RoomForFlows")
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
	Must(t, err)
	defer unix.Close(fd)
	var batch []byte
	reply := make([]byte, unix.NLMSG_HDRLEN+4)
	for i := range n {
		batch = append(batch, newFlow(flowSource(i, to.Addr().Is4()), to, target)...)
		if len(batch) < 64<<10 && i < n-1 {
			continue
		}
		_, err := unix.Write(fd, batch)
		Must(t, err)
		batch = batch[:0]
		// The kernel has handled the batch by now, and replies only to what failed.
		if _, _, err := unix.Recvfrom(fd, reply, unix.MSG_DONTWAIT); err == nil {
			t.Fatalf("adding flows: %v", unix.Errno(-int32(binary.NativeEndian.Uint32(reply[unix.NLMSG_HDRLEN:]))))
		} else if err != unix.EAGAIN {
			t.Fatalf("the kernel refused many flows: %v", err)
		}
	}
}

func flowSource(i int, ipv4 bool) netip.AddrPort {
	addr := netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 14: byte(i >> 8), 15: byte(i)})
	if ipv4 {
		addr = netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)})
	}
	return netip.AddrPortFrom(addr, uint16(1024+i>>16))
}

func newFlow(source, to, target netip.AddrPort) []byte {
	family, sourceKind, destinationKind := byte(unix.AF_INET6), nl.CTA_IP_V6_SRC, nl.CTA_IP_V6_DST
	if to.Addr().Is4() {
		family, sourceKind, destinationKind = unix.AF_INET, nl.CTA_IP_V4_SRC, nl.CTA_IP_V4_DST
	}
	tuple := func(kind int, from, to netip.AddrPort) []byte {
		attribute := nl.NewRtAttr(kind|unix.NLA_F_NESTED, nil)
		addrs := attribute.AddRtAttr(nl.CTA_TUPLE_IP|unix.NLA_F_NESTED, nil)
		addrs.AddRtAttr(sourceKind, from.Addr().AsSlice())
		addrs.AddRtAttr(destinationKind, to.Addr().AsSlice())
		transport := attribute.AddRtAttr(nl.CTA_TUPLE_PROTO|unix.NLA_F_NESTED, nil)
		transport.AddRtAttr(nl.CTA_PROTO_NUM, []byte{unix.IPPROTO_UDP})
		transport.AddRtAttr(nl.CTA_PROTO_SRC_PORT, nl.BEUint16Attr(from.Port()))
		transport.AddRtAttr(nl.CTA_PROTO_DST_PORT, nl.BEUint16Attr(to.Port()))
		return attribute.Serialize()
	}
	return wire.Request(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_NEW, unix.NLM_F_CREATE|unix.NLM_F_EXCL, slices.Concat(
		[]byte{family, unix.NFNETLINK_V0, 0, 0},
		tuple(nl.CTA_TUPLE_ORIG, source, to),
		tuple(nl.CTA_TUPLE_REPLY, target, source),
		nl.NewRtAttr(nl.CTA_TIMEOUT, nl.BEUint32Attr(600)).Serialize(),
	))
}

func flowLimit(t *testing.T) int {
	t.Helper()
	content, err := os.ReadFile(flowLimitFile)
	if err != nil {
		testenv.Skip(t, "needs conntrack: "+err.Error())
	}
	number, err := strconv.Atoi(strings.TrimSpace(string(content)))
	Must(t, err)
	return number
}
