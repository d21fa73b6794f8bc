// Package ledger joins one node's claims, sockets and forwards port by port, and says whose each
// entry is. It does no I/O.
package ledger

import (
	"net/netip"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Input is all that is known about one node.
type Input struct {
	Now    time.Time
	Object *object.Node
	Store  *object.Store
	// ClaimsKnown is false where the store's pods may be missing or out of date.
	ClaimsKnown bool
	// ClaimsDated means that the pods were read once, and the snapshot may be much later.
	ClaimsDated bool
	// Snapshot is nil while the node is not heard from.
	Snapshot *port.Snapshot
	// Probe covers the ports in Probed, and is nil where none was made.
	Probe  *port.Probe
	Probed port.Ranges
	// Past may be nil.
	Past *Past
}

// Node is one node's ledgers.
type Node struct {
	Input
	// Ports are in order.
	Ports []*Port
	// unitStandings is filled as units are asked about.
	unitStandings map[string]platform.Standing
}

// Port is the entries of one port on one node.
type Port struct {
	port.Key
	Claims  []Claim
	Sockets []Socket
	// Forwards are in the order in which a packet meets them.
	Forwards  []Forward
	Exposures []Exposure
	Failures  []Failure
}

// Socket is a socket with its owner named.
type Socket struct {
	*port.Socket
	Identity
	// Placeholder marks a socket that only keeps others off a forwarded port.
	Placeholder bool
	// Doubtful marks a socket that is taken to be of its pod's newest run, and may be a leftover.
	Doubtful bool
}

// Failure is a failed bind with its owner and holders named.
type Failure struct {
	*port.FailedBind
	Identity
	Held []Socket
}

// Join returns the ledgers of all the ports that the node's pods, sockets or rules use. Ports that
// only a Service takes are the same on every node, and are left out.
func Join(in Input) *Node { return join(in, nil) }

// JoinPorts returns the ledgers of the given ports.
func JoinPorts(in Input, ports port.Ranges) *Node {
	if len(ports) == 0 {
		return &Node{Input: in}
	}
	return join(in, ports)
}

type joiner struct {
	*Node
	only  port.Ranges
	byKey map[port.Key]*Port
}

func join(in Input, only port.Ranges) *Node {
	j := joiner{Node: &Node{Input: in}, only: only, byKey: map[port.Key]*Port{}}
	for _, pod := range in.Store.PodsOn(in.Object.Name) {
		for _, claim := range pod.Claims {
			if !pod.Finished() && j.wants(claim.Key) {
				p := j.at(claim.Key)
				p.Claims = append(p.Claims, Claim{Claim: claim, Pod: pod})
			}
		}
	}
	if in.Snapshot != nil {
		j.addSnapshot()
	}
	j.addServiceKeys()
	slices.SortFunc(j.Ports, func(a, b *Port) int { return a.Compare(b.Key) })
	for _, p := range j.Ports {
		slices.SortStableFunc(p.Claims, func(a, b Claim) int { return object.ByName(a.Pod, b.Pod) })
		for _, service := range in.Store.ServicesOn(p.Key) {
			p.Exposures = append(p.Exposures, j.Exposures(service, p)...)
		}
		slices.SortStableFunc(p.Exposures, byService)
		j.settleForwards(p)
		j.settleSockets(p)
		j.settleClaims(p)
	}
	return j.Node
}

func (j joiner) wants(key port.Key) bool { return j.only == nil || j.only.Contains(key.Port) }

func (j joiner) at(key port.Key) *Port {
	p := j.byKey[key]
	if p == nil {
		p = &Port{Key: key}
		j.byKey[key] = p
		j.Ports = append(j.Ports, p)
	}
	return p
}

func (j joiner) addSnapshot() {
	for i := range j.Snapshot.Sockets {
		if s := &j.Snapshot.Sockets[i]; j.wants(s.Key) {
			j.addSocket(s)
		}
	}
	if j.Probe != nil {
		for i := range j.Probe.Sockets {
			if s := &j.Probe.Sockets[i]; j.wants(s.Key) && !j.listed(s) {
				j.addSocket(s)
			}
		}
	}
	for i := range j.Snapshot.Forwards {
		if f := &j.Snapshot.Forwards[i]; j.wants(f.Key) {
			p := j.at(f.Key)
			p.Forwards = append(p.Forwards, Forward{Forward: f})
		}
	}
	for i := range j.Snapshot.FailedBinds {
		if f := &j.Snapshot.FailedBinds[i]; j.wants(f.Key) {
			failure := Failure{FailedBind: f, Identity: j.Identify(f.Owner)}
			for h := range f.Holders {
				failure.Held = append(failure.Held, Socket{Socket: &f.Holders[h], Identity: j.Identify(f.Holders[h].Owner)})
			}
			p := j.at(f.Key)
			p.Failures = append(p.Failures, failure)
		}
	}
}

// listed reports whether a probed socket is a listener that the snapshot has too.
func (j joiner) listed(probed *port.Socket) bool {
	return probed.State == port.Listen && slices.ContainsFunc(j.at(probed.Key).Sockets, func(s Socket) bool {
		return s.State == port.Listen && s.Addr == probed.Addr && s.Device == probed.Device
	})
}

func (j joiner) addSocket(s *port.Socket) {
	p := j.at(s.Key)
	p.Sockets = append(p.Sockets, j.identifySocket(s))
}

func (j joiner) addServiceKeys() {
	// Look up narrow ranges port by port, so that the cost does not grow with the Services.
	const narrow = 64
	for _, r := range j.only {
		if r.To-r.From > narrow {
			for key := range j.Store.ServiceKeys() {
				if r.Contains(key.Port) {
					j.at(key)
				}
			}
			continue
		}
		for number := int(r.From); number <= int(r.To); number++ {
			for _, protocol := range port.Protocols() {
				if key := (port.Key{Protocol: protocol, Port: uint16(number)}); len(j.Store.ServicesOn(key)) > 0 {
					j.at(key)
				}
			}
		}
	}
}

// Port returns the entries of one port, which may be none.
func (n *Node) Port(key port.Key) *Port {
	if at, found := slices.BinarySearchFunc(n.Ports, key, func(p *Port, k port.Key) int { return p.Compare(k) }); found {
		return n.Ports[at]
	}
	return &Port{Key: key}
}

// Sees reports whether all the sources are read in full.
func (in *Input) Sees(sources ...port.Source) bool {
	for _, source := range sources {
		seen := in.Snapshot.Has(source)
		switch source {
		case port.SourceClaims:
			seen = in.ClaimsKnown
		case port.SourceAgent:
			seen = in.Snapshot != nil
		}
		if !seen {
			return false
		}
	}
	return true
}

// Listeners returns the sockets that receive traffic. The slice may be the port's own.
func (p *Port) Listeners() []Socket {
	deaf := func(s Socket) bool { return s.State != port.Listen || s.Placeholder }
	if !slices.ContainsFunc(p.Sockets, deaf) {
		return slices.Clip(p.Sockets)
	}
	return slices.DeleteFunc(slices.Clone(p.Sockets), deaf)
}

// Near returns the entries that bear on an address. The zero Addr keeps them all.
func (p *Port) Near(addr netip.Addr) *Port {
	bind := port.Bind{Key: p.Key, Addr: addr}
	return &Port{
		Key:       p.Key,
		Claims:    slices.DeleteFunc(slices.Clone(p.Claims), func(c Claim) bool { return !port.AddrsMeet(c.Addr(), addr) }),
		Sockets:   slices.DeleteFunc(slices.Clone(p.Sockets), func(s Socket) bool { return bind.Against(s.Socket) == port.Apart }),
		Forwards:  slices.DeleteFunc(slices.Clone(p.Forwards), func(f Forward) bool { return !port.AddrsMeet(f.Addr, addr) }),
		Exposures: slices.DeleteFunc(slices.Clone(p.Exposures), func(e Exposure) bool { return !port.AddrsMeet(e.Addr, addr) }),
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
	return len(p.Claims)+len(p.Sockets)+len(p.Forwards)+len(p.Exposures) > 0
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
