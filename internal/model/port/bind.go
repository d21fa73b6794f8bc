package port

import (
	"cmp"
	"net/netip"
)

// Bind is a call of bind(), made or imagined.
type Bind struct {
	Key
	// Addr is never v4-mapped. The zero Addr stands for every address of both families.
	Addr netip.Addr
	// Stack matters only for "::", which counts as dual-stack unless it is V6Only.
	Stack  Stack
	Device string
}

// Listener is the socket that the bind would make.
func (b Bind) Listener() *Socket {
	s := &Socket{Key: b.Key, Addr: cmp.Or(b.Addr, netip.IPv6Unspecified()), Device: b.Device, State: Listen, Count: 1}
	if s.Addr.Is6() {
		s.Stack = cmp.Or(b.Stack, DualStack)
	}
	return s
}

// Overlap is the answer of the kernel's rule.
type Overlap uint8

// The answers, from harmless to certain.
const (
	Apart Overlap = iota
	// Perhaps means that it depends on the holder's IPV6_V6ONLY, which could not be read.
	Perhaps
	Overlaps
)

// Against is the kernel's overlap rule: whether the holder makes this bind fail, given that the
// bind sets neither SO_REUSEADDR nor SO_REUSEPORT.
func (b Bind) Against(holder *Socket) Overlap {
	if b.Key != holder.Key || b.Device != "" && holder.Device != "" && b.Device != holder.Device {
		return Apart
	}
	switch {
	case !b.Addr.IsValid(), b.Addr.Is4() == holder.Addr.Is4():
		return overlapIf(AddrsMeet(b.Addr, holder.Addr))
	case holder.Addr.Is4():
		return overlapIf(b.Addr.IsUnspecified() && b.Stack != V6Only)
	}
	// An IPv6 socket reaches into IPv4 as the wildcard. As a connection it keeps the IPv4
	// wildcard that it was implicitly bound to.
	connection := holder.State == Connected || holder.State == TimeWait
	reaches := holder.Addr.IsUnspecified() || connection && b.Addr.IsUnspecified()
	if reaches && holder.Stack == StackUnknown {
		return Perhaps
	}
	return overlapIf(reaches && holder.Stack == DualStack)
}

func overlapIf(condition bool) Overlap {
	if condition {
		return Overlaps
	}
	return Apart
}

// WildcardLike is the unspecified address of an address's family.
func WildcardLike(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// AddrsMeet reports whether two addresses have one in common. An unspecified address stands for
// all of its own family, and the zero Addr for all of both.
func AddrsMeet(a, b netip.Addr) bool {
	if !a.IsValid() || !b.IsValid() {
		return true
	}
	return a.Is4() == b.Is4() && (a == b || a.IsUnspecified() || b.IsUnspecified())
}
