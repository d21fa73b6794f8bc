//go:build linux

package netfilter

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Family is IPv4 or IPv6, as netfilter numbers them.
type Family uint8

// The families.
const (
	IPv4 Family = unix.NFPROTO_IPV4
	IPv6 Family = unix.NFPROTO_IPV6
)

// Families lists both.
func Families() []Family { return []Family{IPv4, IPv6} }

// FamilyOf is the address's family.
func FamilyOf(addr netip.Addr) Family {
	if addr.Is4() {
		return IPv4
	}
	return IPv6
}

// Wildcard is the family's unspecified address.
func (f Family) Wildcard() netip.Addr {
	if f == IPv4 {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// size is that of an address, in bytes.
func (f Family) size() int { return f.Wildcard().BitLen() / 8 }

func (f Family) addr(n number) netip.Addr {
	addr, _ := netip.AddrFromSlice(n.bytes(f.size()))
	return addr
}

func (f Family) everyAddr() spans { return spans{{to: ones(8 * f.size())}} }

func protocolOf(number uint8) port.Protocol {
	for _, protocol := range port.Protocols() {
		if protocol.Number() == number {
			return protocol
		}
	}
	return ""
}
