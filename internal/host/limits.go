//go:build linux

package host

import (
	"cmp"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
)

// fitLimits cuts sockets and blocks down to what a snapshot holds, at the cost of the owners that have the most. Their
// ports become Unlisted, like those that the dump skipped.
func fitLimits(found port.Snapshot, skipped map[port.Protocol]*port.Marks) port.Snapshot {
	unlist := func(protocol port.Protocol, ports port.Set) {
		if found.Unlisted == nil {
			found.Unlisted = map[port.Protocol]port.Set{}
		}
		found.Unlisted[protocol] = found.Unlisted[protocol].Union(ports)
	}
	for protocol, marks := range skipped {
		unlist(protocol, marks.Set())
	}
	if len(found.Sockets) > port.MaxSockets {
		sockets, cut := ownersInTurn(found.Sockets, func(s port.Socket) port.Owner { return s.Owner }), map[port.Protocol][]port.Key{}
		for _, s := range sockets[port.MaxSockets:] {
			cut[s.Protocol] = append(cut[s.Protocol], s.Key)
		}
		for protocol, keys := range cut {
			unlist(protocol, port.SetOfKeys(keys...))
		}
		found.Sockets = slices.SortedFunc(slices.Values(sockets[:port.MaxSockets]), bySocket)
	}
	blocks, ranges := ownersInTurn(found.Blocks, func(b port.Block) port.Owner { return b.Owner }), 0
	found.Blocks = nil
	for _, b := range blocks {
		if size := len(b.Ports.Ranges()); len(found.Blocks) < port.MaxBlocks && ranges+size <= port.MaxBlockRanges {
			found.Blocks, ranges = append(found.Blocks, b), ranges+size
		} else {
			unlist(b.Protocol, b.Ports)
		}
	}
	return found
}

// ownersInTurn orders items so that each owner's first comes before any owner's second, and so on.
func ownersInTurn[T port.Socket | port.Block](items []T, ownerOf func(T) port.Owner) (ordered []T) {
	turns, order, counts := make([]int, len(items)), make([]int, len(items)), map[port.Owner]int{}
	for i, item := range items {
		who := ownerOf(item)
		who.PID = 0
		turns[i], order[i] = counts[who], i
		counts[who]++
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(turns[a], turns[b]) })
	for _, i := range order {
		ordered = append(ordered, items[i])
	}
	return ordered
}
