//go:build linux

package podnet

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/text"
)

func FuzzDecodeLink(f *testing.F) {
	info := nl.NewRtAttr(unix.IFLA_LINKINFO, nil)
	info.AddRtAttr(unix.IFLA_INFO_KIND, nl.ZeroTerminated("tun"))
	info.AddRtAttr(unix.IFLA_INFO_DATA, nil).AddRtAttr(unix.IFLA_TUN_TYPE, []byte{unix.IFF_TAP})
	name := nl.NewRtAttr(unix.IFLA_IFNAME, nl.ZeroTerminated("tap\x1b0"))
	f.Add(slices.Concat(make([]byte, unix.SizeofIfInfomsg), name.Serialize(), attribute(unix.IFLA_LINK_NETNSID, 3),
		info.Serialize()))
	f.Fuzz(func(t *testing.T, message []byte) {
		if l, ok := decodeLink(message); ok && (l.name != text.Clean(l.name) || l.tap && l.physical()) {
			t.Errorf("got %+v", l)
		}
	})
}

func FuzzLocalAddrs(f *testing.F) {
	f.Add("Local:\n  +-- 10.0.0.0/24 2 0 2\n     |-- 10.0.0.5\n        /32 host LOCAL\n")
	f.Add("fd000000000000000000000000000002 02 40 00 82     eth0\n")
	f.Fuzz(func(t *testing.T, file string) {
		_ = localIPv4(t.Context(), strings.NewReader(file), func(addr netip.Addr) {
			if !addr.Is4() || !strings.Contains(file, addr.String()) {
				t.Errorf("got %v from fib_trie", addr)
			}
		})
		_ = localIPv6(t.Context(), strings.NewReader(file), func(addr netip.Addr) {
			if !strings.Contains(strings.ToLower(file), strings.ReplaceAll(addr.StringExpanded(), ":", "")) {
				t.Errorf("got %v from if_inet6", addr)
			}
		})
	})
}
