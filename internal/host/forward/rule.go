//go:build linux

package forward

import (
	"net/netip"
	"slices"

	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

// family is a netfilter protocol family.
type family uint8

const (
	ipv4 family = unix.NFPROTO_IPV4
	ipv6 family = unix.NFPROTO_IPV6
)

func (f family) xt() xt.TableFamily { return xt.TableFamily(f) }

func (f family) wildcard() netip.Addr {
	if f == ipv4 {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

func (f family) addrLen() int { return f.wildcard().BitLen() / 8 }

// addr reads an address from the start of raw. It is the zero Addr if raw is too short.
func (f family) addr(raw []byte) netip.Addr {
	if len(raw) < f.addrLen() {
		return netip.Addr{}
	}
	addr, _ := netip.AddrFromSlice(raw[:f.addrLen()])
	return addr
}

// match is the packets that a rule applies to. A zero field does not restrict them.
type match struct {
	protocol uint8
	addr     netip.Addr
	ports    port.Ranges
	// narrower says that the rule has further conditions, which are not modelled.
	narrower bool
}

// admits reports whether some traffic to a forward's port meets the match.
func (m match) admits(forward port.Forward) bool {
	return (m.protocol == 0 || protocolOf(m.protocol) == forward.Protocol) &&
		(m.ports == nil || m.ports.Contains(forward.Port)) && port.AddrsMeet(m.addr, forward.Addr)
}

// takesAll reports whether all traffic to a forward's port meets the match.
func (m match) takesAll(forward port.Forward) bool {
	return !m.narrower && m.admits(forward) && (!m.addr.IsValid() || m.addr == forward.Addr)
}

func protocolOf(number uint8) port.Protocol {
	switch number {
	case unix.IPPROTO_TCP:
		return port.TCP
	case unix.IPPROTO_UDP:
		return port.UDP
	case unix.IPPROTO_SCTP:
		return port.SCTP
	}
	return ""
}

// action is what a rule does to the packets that it matches.
type action uint8

const (
	// proceed is for any rule after which the packet goes on to the next.
	proceed action = iota
	jump
	goTo
	leaveChain
	leaveTable
	translate
	translateByMap
)

// rule is a NAT rule, whichever store it comes from.
type rule struct {
	match
	action action
	// name is the chain of a jump, or the map of a translation.
	name    string
	target  netip.AddrPort
	comment string
}

// step is a rule that a packet meets on its way to another.
type step struct {
	match
	// taken is false for a rule that would have ended the packet's way, had it matched.
	taken bool
}

// isOpen reports whether any traffic to a forward's port gets to the end of a path.
func isOpen(path []step, forward port.Forward) bool {
	return !slices.ContainsFunc(path, func(s step) bool {
		return s.taken && !s.admits(forward) || !s.taken && s.takesAll(forward)
	})
}
