//go:build linux

package cilium

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
)

// frontend is what Cilium looks up for a packet.
type frontend struct {
	addr     netip.Addr
	port     uint16
	protocol uint8
}

// entry is one hostPort on one address.
type entry struct {
	frontend
	// loopback marks a loopback hostIP, which is stored as the wildcard.
	loopback bool
	// targets are sorted.
	targets []netip.AddrPort
}

// toForwards turns the entries of one map into forwards. On each port, those for one address come before the wildcard.
func toForwards(entries []entry, mapName string) (forwards []port.Forward) {
	byFrontend := make(map[frontend]entry, len(entries))
	for _, e := range entries {
		byFrontend[e.frontend] = e
	}
	for _, e := range byFrontend {
		if e.copiesWildcard(byFrontend) {
			continue
		}
		targets := e.targets
		if len(targets) == 0 {
			targets = []netip.AddrPort{{}}
		}
		for _, protocol := range e.protocols(byFrontend) {
			for _, target := range targets {
				forwards = append(forwards, port.Forward{
					Key: port.Key{Protocol: protocol, Port: e.port}, Addr: e.hostIP(), Target: target,
					Writer: port.Cilium, Store: port.BPFMap, Chain: mapName, Reached: true, Ahead: true,
				})
			}
		}
	}
	// The wildcard is the lowest address, so addresses descend.
	slices.SortFunc(forwards, func(a, b port.Forward) int {
		return cmp.Or(a.Compare(b.Key), b.Addr.Compare(a.Addr), a.Target.Compare(b.Target))
	})
	return slices.Compact(forwards)
}

// copiesWildcard reports whether this is one of the entries that Cilium adds for each address of the node.
func (e entry) copiesWildcard(all map[frontend]entry) bool {
	at := e.frontend
	at.addr = port.WildcardLike(e.addr)
	wildcard, found := all[at]
	return found && at != e.frontend && wildcard.loopback == e.loopback && slices.Equal(wildcard.targets, e.targets)
}

// protocols are those that the entry takes. One for any protocol yields to one for the packet's own.
func (e entry) protocols(all map[frontend]entry) (taken []port.Protocol) {
	for _, protocol := range port.Protocols() {
		number := protocol.Number()
		_, hasOwn := all[frontend{e.addr, e.port, number}]
		if e.protocol == number || e.protocol == anyProtocol && !hasOwn {
			taken = append(taken, protocol)
		}
	}
	return taken
}

func (e entry) hostIP() netip.Addr {
	switch {
	case !e.loopback || !e.addr.IsUnspecified():
		return e.addr
	case e.addr.Is4():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	default:
		return netip.IPv6Loopback()
	}
}
