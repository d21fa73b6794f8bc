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
	// hasOtherConditions says that the rule has further conditions, which are not modelled.
	hasOtherConditions bool
	// excludesAddrs says that one of those conditions leaves out some destinations.
	excludesAddrs bool
}

// matchesSome reports whether some traffic to a forward's port meets the match.
func (m match) matchesSome(forward port.Forward) bool {
	return (m.protocol == 0 || protocolOf(m.protocol) == forward.Protocol) &&
		(m.ports == nil || m.ports.Contains(forward.Port)) && port.AddrsMeet(m.addr, forward.Addr)
}

// matchesAll reports whether all traffic to a forward's port meets the match.
func (m match) matchesAll(forward port.Forward) bool {
	return !m.hasOtherConditions && m.matchesSome(forward) && (!m.addr.IsValid() || m.addr == forward.Addr)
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

// rule is a NAT rule, whichever backend it comes from.
type rule struct {
	match
	action action
	// name is the chain of a jump, or the map of a translation.
	name    string
	target  netip.AddrPort
	comment string
}

// step is one rule on the path from the prerouting hook to a DNAT rule.
type step struct {
	match
	// mustMatch is true for a jump on the path. It is false for an earlier rule that ends the chain, which the
	// packet must not match.
	mustMatch bool
}

// isReachable reports whether any traffic to a forward's port gets to the end of a path.
func isReachable(path []step, forward port.Forward) bool {
	return !slices.ContainsFunc(path, func(s step) bool {
		return s.mustMatch && !s.matchesSome(forward) || !s.mustMatch && s.matchesAll(forward)
	})
}
