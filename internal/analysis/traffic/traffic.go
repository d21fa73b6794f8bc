// Package traffic says who gets a packet that is sent to a port of a node. Every rule and answer
// asks it, so that they cannot disagree.
package traffic

import (
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
)

// Origin is where a packet starts.
type Origin uint8

// The origins.
const (
	FromOutside Origin = iota
	FromNode
)

// Packet is the first packet of a new connection. Its protocol and port are those of the ledger.Port.
type Packet struct {
	Origin Origin
	// To is an address of the node. An unspecified one stands for any that is not loopback, and that
	// nothing on the port names.
	To netip.Addr
}

// Outcome is what becomes of a packet.
type Outcome uint8

// The outcomes.
const (
	// Unknown means that something which comes first was not seen.
	Unknown Outcome = iota
	// Dropped means that the kernel discards the packet, or refuses it since nothing listens.
	Dropped
	ToSocket
	// ToTarget means that a NAT rule sends it to a pod or container.
	ToTarget
	ToService
)

// End is where a packet ends.
type End struct {
	Outcome Outcome
	// Sockets has more than one only where they share the port. One of them gets the packet.
	Sockets []ledger.Socket
	// Rule and Service are what took the packet, if either did.
	Rule    *ledger.Forward
	Service *ledger.Exposure
}

// step is one stage of a packet's way through the node. It returns false to pass the packet on.
type step func(n *ledger.Node, p *ledger.Port, packet Packet) (End, bool)

// steps are in the kernel's order. kube-proxy puts its rules before those of hostPorts, and IPVS comes after both.
var steps = []step{ipv6Input, serviceRules, hostPortRules, routing, virtualServers, socketLookup}

// Follow returns where a packet ends.
func Follow(n *ledger.Node, p *ledger.Port, packet Packet) End {
	for _, step := range steps {
		if end, ended := step(n, p, packet); ended {
			return end
		}
	}
	return End{Outcome: Dropped}
}

// ipv6Input discards a packet from outside to ::1 before any rule sees it.
func ipv6Input(_ *ledger.Node, _ *ledger.Port, packet Packet) (End, bool) {
	return End{Outcome: Dropped}, packet.Origin == FromOutside && packet.To == netip.IPv6Loopback()
}

func serviceRules(_ *ledger.Node, p *ledger.Port, packet Packet) (End, bool) {
	return toService(p, packet, false)
}

func virtualServers(_ *ledger.Node, p *ledger.Port, packet Packet) (End, bool) {
	return toService(p, packet, true)
}

func toService(p *ledger.Port, packet Packet, afterRules bool) (End, bool) {
	for i, e := range p.Exposures {
		if e.AfterRules() == afterRules && e.Takes(packet.To) {
			return End{Outcome: ToService, Service: &p.Exposures[i]}, true
		}
	}
	return End{}, false
}

// hostPortRules takes loopback traffic too: portmap and CRI-O hook OUTPUT for every local address.
func hostPortRules(_ *ledger.Node, p *ledger.Port, packet Packet) (End, bool) {
	for i, f := range p.Forwards {
		if !f.Reached || !matches(f.Addr, packet.To) || f.SkipsLoopback && packet.To.IsLoopback() {
			continue
		}
		if packet.To == netip.IPv6Loopback() {
			// IPv6 has no route_localnet, so the target discards a packet from ::1. If portmap's masqAll
			// hides that source, the packet arrives, but no reply comes back.
			return End{Outcome: Dropped, Rule: &p.Forwards[i]}, true
		}
		return End{Outcome: ToTarget, Rule: &p.Forwards[i]}, true
	}
	return End{}, false
}

// matches reports whether a rule for an address applies to a destination. The zero address is every
// local one, and an unspecified address every local one of its family.
func matches(rule, to netip.Addr) bool {
	if rule.IsValid() && !rule.IsUnspecified() {
		return rule == to
	}
	return !to.IsMulticast() && port.AddrsMeet(rule, to)
}

// routing discards a packet from outside to 127.0.0.0/8. It comes after NAT, so a machine on the node's
// link can reach a hostPort through a loopback address.
func routing(_ *ledger.Node, _ *ledger.Port, packet Packet) (End, bool) {
	return End{Outcome: Dropped}, packet.Origin == FromOutside && packet.To.IsLoopback()
}

func socketLookup(n *ledger.Node, p *ledger.Port, packet Packet) (End, bool) {
	if !n.Sees(port.SourceClaims, port.SourceForwards, port.SourceSockets) {
		return End{Outcome: Unknown}, true
	}
	sockets := bestSockets(p, packet)
	return End{Outcome: ToSocket, Sockets: sockets}, len(sockets) > 0
}

// bestSockets returns the listeners among which the kernel chooses for a packet that no rule takes.
func bestSockets(p *ledger.Port, packet Packet) (best []ledger.Socket) {
	for _, s := range p.Sockets {
		beatsIt := func(other ledger.Socket) bool { return beats(other.Socket, s.Socket) }
		if !accepts(s.Socket, packet.To) || slices.ContainsFunc(best, beatsIt) {
			continue
		}
		best = slices.DeleteFunc(best, func(other ledger.Socket) bool { return beats(s.Socket, other.Socket) })
		best = append(best, s)
	}
	return best
}

// accepts reports whether a socket would get traffic to the address if it were alone on the port.
// A snapshot does not say which link has an address, so every device but lo counts as the right one.
func accepts(s *port.Socket, to netip.Addr) bool {
	inFamily := s.Addr.Is4() == to.Is4() || s.Addr.Is6() && s.Stack != port.V6Only
	onAddress := s.Addr == to || s.Addr.IsUnspecified() && inFamily
	onDevice := s.Device == "" || (s.Device == "lo") == to.IsLoopback()
	return s.State == port.Listen && onAddress && onDevice
}

// beats reports whether the kernel always prefers a to b, given that both accept a packet. It prefers a
// specific address to a wildcard, and then IPv4 to dual-stack. A socket bound to a device wins under
// SO_REUSEADDR, but under SO_REUSEPORT the order of the binds decides, and a scan shows neither option.
func beats(a, b *port.Socket) bool {
	if a.Addr.IsUnspecified() != b.Addr.IsUnspecified() {
		return b.Addr.IsUnspecified()
	}
	onlyBHasDevice := a.Device == "" && b.Device != ""
	return a.Addr.Is4() && b.Addr.Is6() && !onlyBHasDevice
}
