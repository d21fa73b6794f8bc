package ledger

import (
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Port is the entries of one port on one node.
type Port struct {
	port.Key
	Claims []Claim
	// Reservations are the claims of placeholder pods, which want no socket and are not among the Claims.
	Reservations []Claim
	Sockets      []Socket
	// Forwards are in the order in which a packet meets them.
	Forwards  []Forward
	Exposures []Exposure
	Failures  []Failure
	// Alike is empty, or is all the ports that this one stands for, itself included.
	Alike port.Set
}

// Failure is a failed bind with its owner and holders named.
type Failure struct {
	*port.FailedBind
	Identity
	Held []Socket
}

// Wanted is the socket that the bind would have made, with its owner.
func (f Failure) Wanted() Socket {
	return Socket{Socket: &port.Socket{Key: f.Key, Addr: f.Addr, Owner: f.Owner}, Identity: f.Identity}
}

// Met reports whether a socket's owner was among those in the way.
func (f Failure) Met(s Socket) bool {
	return slices.ContainsFunc(f.Held, func(held Socket) bool { return held.Owner == s.Owner })
}

// MetItself reports whether all that was in the way were sockets of the failing program's own run.
func (f Failure) MetItself() bool {
	stranger := func(s Socket) bool {
		sameProcess := f.Owner.PID != 0 && s.Owner == f.Owner
		sameRun := f.Owner.ContainerID != "" && s.Owner.ContainerID == f.Owner.ContainerID
		return !sameProcess && !sameRun && (!f.Self || !s.Same(f.Identity))
	}
	return len(f.Held) > 0 && !slices.ContainsFunc(f.Held, stranger)
}

// Listeners returns the listening sockets that are no placeholders. The slice may be the port's own.
func (p *Port) Listeners() []Socket {
	passive := func(s Socket) bool { return s.State != port.Listen || s.Placeholder }
	if !slices.ContainsFunc(p.Sockets, passive) {
		return slices.Clip(p.Sockets)
	}
	return slices.DeleteFunc(slices.Clone(p.Sockets), passive)
}

// Daemons returns the listeners of which the scheduler can learn only by a reservation.
func (p *Port) Daemons() (sockets []Socket) {
	for _, s := range p.Sockets {
		if s.IsDaemon() {
			sockets = append(sockets, s)
		}
	}
	return sockets
}

// Near returns the entries that bear on an address. The zero Addr keeps them all.
func (p *Port) Near(addr netip.Addr) *Port {
	bind := port.Bind{Key: p.Key, Addr: addr}
	return &Port{
		Key:          p.Key,
		Claims:       slices.DeleteFunc(slices.Clone(p.Claims), func(c Claim) bool { return !port.AddrsMeet(c.Addr(), addr) }),
		Reservations: p.Reservations,
		Sockets:      slices.DeleteFunc(slices.Clone(p.Sockets), func(s Socket) bool { return bind.Against(s.Socket) == port.Apart }),
		Forwards:     slices.DeleteFunc(slices.Clone(p.Forwards), func(f Forward) bool { return !port.AddrsMeet(f.Addr, addr) }),
		Exposures:    slices.DeleteFunc(slices.Clone(p.Exposures), func(e Exposure) bool { return !e.Meets(addr) }),
	}
}

// BlockedBy returns the failed binds that met a socket of the holder, less those of programs that moved on.
func (p *Port) BlockedBy(holder Identity) (blocked []Failure) {
	isHolder := func(s Socket) bool { return s.Same(holder) }
	for _, f := range p.Failures {
		if !f.MovedOn && slices.ContainsFunc(f.Held, isHolder) {
			blocked = append(blocked, f)
		}
	}
	return blocked
}

// Taken reports whether any ledger holds the port.
func (p *Port) Taken() bool {
	return len(p.Claims)+len(p.Reservations)+len(p.Sockets)+len(p.Forwards)+len(p.Exposures) > 0
}

// Owners returns the sockets' owners, each once.
func Owners(sockets []Socket) []report.Owner {
	owners := []report.Owner{}
	for _, group := range ByOwner(sockets) {
		owners = append(owners, group[0].Who)
	}
	return owners
}

// ByOwner groups sockets by owner, keeping their order.
func ByOwner(sockets []Socket) [][]Socket {
	var groups [][]Socket
	for _, s := range sockets {
		if at := slices.IndexFunc(groups, func(g []Socket) bool { return g[0].Same(s.Identity) }); at >= 0 {
			groups[at] = append(groups[at], s)
		} else {
			groups = append(groups, []Socket{s})
		}
	}
	return groups
}

// LastingEntries is the number of a port's entries, or zero for an ephemeral port that only sockets have.
func (n *Node) LastingEntries(p *Port) int {
	declared := len(p.Claims) + len(p.Reservations) + len(p.Forwards) + len(p.Exposures)
	if declared == 0 && n.IsEphemeral(p.Port) {
		return 0
	}
	return declared + len(p.Sockets)
}
