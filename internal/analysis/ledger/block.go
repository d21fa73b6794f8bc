package ledger

import (
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func (n *Node) blocks() []port.Block {
	if n.Snapshot == nil {
		return nil
	}
	return n.Snapshot.Blocks
}

func (n *Node) inBlock(key port.Key) bool {
	return slices.ContainsFunc(n.blocks(), func(b port.Block) bool { return b.Has(key) })
}

// addBlockSockets gives each joined port the sockets that blocks have on it.
func (j joiner) addBlockSockets() {
	for i := range j.blocks() {
		b := &j.blocks()[i]
		var named *Socket
		for _, p := range j.Ports {
			if !b.Has(p.Key) {
				continue
			}
			s := b.On(p.Port)
			// A probe's socket is better, since it has the process.
			probed := func(other Socket) bool {
				owner := other.Owner
				owner.PID = s.Owner.PID
				return other.State == port.Listen && other.Addr == s.Addr && other.Device == s.Device && owner == s.Owner
			}
			if slices.ContainsFunc(p.Sockets, probed) {
				continue
			}
			if named == nil {
				named = new(j.identifySocket(s))
			}
			named.Socket, named.Block = s, b
			p.Sockets = append(p.Sockets, *named)
		}
	}
}

// addSamples joins the ports of blocks that a Service has too, and of the others one for each kind. So the work
// on a node does not grow with its blocks.
func (j joiner) addSamples(apart port.Ranges) {
	if len(j.blocks()) == 0 {
		return
	}
	for _, key := range j.Objects.ServiceKeys(port.All) {
		if j.inBlock(key) {
			j.at(key)
		}
	}
	network := &j.Snapshot.Network
	zones := zonesOf(slices.Concat(apart, j.forwardedRanges(), network.Reserved, port.Ranges{network.Ephemeral}))
	for _, protocol := range port.Protocols() {
		for _, class := range j.classes(protocol) {
			for _, alike := range split(class, zones) {
				j.addSample(protocol, alike)
			}
		}
	}
}

// classes groups the ports that are not joined yet by the blocks that have them.
func (j joiner) classes(protocol port.Protocol) (classes []port.Set) {
	var joined port.Marks
	for _, p := range j.Ports {
		if p.Protocol == protocol {
			joined.Add(p.Port)
		}
	}
	others, seen := joined.Set(), port.Set{}
	for i := range j.blocks() {
		b := &j.blocks()[i]
		if b.Protocol != protocol {
			continue
		}
		ports := b.Ports.Without(others)
		if shared := ports.Intersect(seen); !shared.IsEmpty() {
			for at, class := range classes {
				if both := class.Intersect(shared); !both.IsEmpty() {
					classes[at] = class.Without(both)
					classes = append(classes, both)
				}
			}
		}
		classes = slices.DeleteFunc(append(classes, ports.Without(seen)), port.Set.IsEmpty)
		seen = seen.Union(ports)
	}
	return classes
}

// zonesOf returns the last port of each stretch within which no range begins or ends.
func zonesOf(ranges port.Ranges) (ends []uint16) {
	for _, r := range ranges {
		ends = append(ends, r.From-1, r.To)
	}
	slices.Sort(ends)
	return slices.Compact(append(ends, port.All.To))
}

// split returns the ports of each zone that has any.
func split(ports port.Set, zoneEnds []uint16) (parts []port.Set) {
	var part port.Set
	for _, r := range ports.Ranges() {
		for r.To > zoneEnds[0] {
			if r.From <= zoneEnds[0] {
				part, r.From = part.Extend(port.Range{From: r.From, To: zoneEnds[0]}), zoneEnds[0]+1
			}
			parts, part, zoneEnds = append(parts, part), port.Set{}, zoneEnds[1:]
		}
		part = part.Extend(r)
	}
	return slices.DeleteFunc(append(parts, part), port.Set.IsEmpty)
}

// addSample joins one port for all, unless they are so few that each can get a finding of its own.
func (j joiner) addSample(protocol port.Protocol, alike port.Set) {
	many := alike.Len() > report.ManyPorts
	for number := range alike.Numbers() {
		if p := j.at(port.Key{Protocol: protocol, Port: number}); many {
			p.Alike = alike
			return
		}
	}
}
