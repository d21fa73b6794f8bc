//go:build linux

package host

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/host/owner"
	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

// prober answers probes on a netlink socket of its own, so that a slow probe does not delay a scan.
type prober struct {
	mutex           sync.Mutex
	reader          *socket.Reader
	bound           boundSockets
	owners          *owner.Resolver
	links           *links.Watcher
	recentListeners *recentListeners
	// blocks are those of the last scan.
	blocks atomic.Pointer[[]port.Block]
	// sysctls is reread for each probe, because a probe may come before the first scan.
	sysctls sysctls
}

// socketGroup counts the connections with the same groupKey, so that one search finds the owner of all.
type socketGroup struct {
	count   uint32
	expires time.Duration
	sample  socket.Entry
}

// maxGroups bounds the memory of a probe. It leaves room for connections that are dropped later.
const maxGroups = 2 * port.MaxSockets

// groupKey clears the fields in which the connections of one group differ. Of the inode it keeps only whether
// there is one.
func groupKey(entry socket.Entry) socket.Entry {
	if entry.State != port.Listen && entry.State != port.Bound {
		entry.Peer, entry.Expires, entry.Inode = netip.AddrPort{}, 0, min(entry.Inode, 1)
	}
	return entry
}

func (p *prober) probe(ranges port.Ranges) port.Probe {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	ranges = ranges.Merged()
	p.sysctls.refresh()
	ephemeral, table := p.sysctls.network().Ephemeral, p.links.Table()

	var gaps, tcpGaps sourceStatus
	list, err := p.lister(ranges)
	tcpGaps.addError(err)
	groups, overflow, err := groupSockets(list, p.blockFilter())
	gaps.addError(err)
	entries := distinctHolders(groups)
	if overflow || len(entries) > port.MaxSockets {
		gaps.addGap(fmt.Sprintf("truncated to %d sockets: ask about fewer ports", port.MaxSockets))
	}
	entries = truncateEntries(entries, ephemeral, port.MaxSockets)

	var sockets []port.Socket
	for i, result := range p.owners.Resolve(entries, list) {
		// A socket that closed during the search is kept: it held the port when the probe began, and may be in
		// TIME_WAIT now.
		group := groups[groupKey(entries[i])]
		next := newSocket(entries[i], result.Owner.Value(), table)
		next.Count, next.Expires = group.count, group.expires
		next.Accepted = looksAccepted(entries[i], ephemeral, p.recentListeners)
		sockets = append(sockets, next)
	}
	return port.Probe{Sockets: mergeSockets(sockets), Gap: gaps.reason(), TCPGap: tcpGaps.reason()}
}

// lister returns a function that lists the sockets on some ports. The error says why it may miss TCP sockets
// that are only bound. The eBPF iterator runs before the sock_diag dump, so that a socket that starts to listen
// in between is not missed.
func (p *prober) lister(ranges port.Ranges) (list owner.ListFunc, err error) {
	var bound []socket.Entry
	if !p.reader.ShowsBound() {
		bound, err = p.bound.list(ranges, p.owners.HasHiddenServers())
	}
	listedBefore := false
	return func(visit func(socket.Entry)) error {
		// Later calls only check that known sockets still exist, so skip the iterator if it found none.
		if listedBefore && len(bound) > 0 {
			bound, _ = p.bound.list(ranges, false)
		}
		listedBefore = true
		for _, entry := range bound {
			visit(entry)
		}
		return p.reader.OnPorts(ranges, visit)
	}, err
}

// blockFilter returns a test for the listeners that one probe leaves out: all but the first few hundred of those that
// the snapshot has in blocks. So a flood of them does not crowd out the sockets that only a probe finds.
func (p *prober) blockFilter() func(socket.Entry) bool {
	blocks, room := p.blocks.Load(), 512
	return func(entry socket.Entry) bool {
		has := func(b port.Block) bool { return b.Addr == entry.Addr && b.Has(entry.Key) }
		if entry.State != port.Listen || blocks == nil || !slices.ContainsFunc(*blocks, has) {
			return false
		}
		room--
		return room < 0
	}
}

func groupSockets(list owner.ListFunc, leftOut func(socket.Entry) bool) (groups map[socket.Entry]*socketGroup, overflow bool, err error) {
	groups = map[socket.Entry]*socketGroup{}
	err = list(func(entry socket.Entry) {
		if leftOut(entry) {
			return
		}
		group := groups[groupKey(entry)]
		if group == nil {
			if len(groups) == maxGroups {
				overflow = true
				return
			}
			group = &socketGroup{sample: entry}
			groups[groupKey(entry)] = group
		}
		group.count++
		group.expires = max(group.expires, entry.Expires)
	})
	return groups, overflow, err
}

// distinctHolders returns one entry of each group. It leaves out what a listener on the port stands for: the
// connections that it accepted, and itself if it was listed again while it opened or closed.
func distinctHolders(groups map[socket.Entry]*socketGroup) []socket.Entry {
	listening := map[port.Key][]socket.Entry{}
	for entry := range groups {
		if entry.State == port.Listen {
			listening[entry.Key] = append(listening[entry.Key], entry)
		}
	}
	var entries []socket.Entry
	for _, group := range groups {
		entry := group.sample
		standsFor := func(listener socket.Entry) bool {
			return isStream(entry) && accepts(listener, entry) || listedAgain(listener, entry)
		}
		if !slices.ContainsFunc(listening[entry.Key], standsFor) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// listedAgain reports whether a bound socket is the listener, a moment earlier or later. It loses its inode on closing.
func listedAgain(listener, entry socket.Entry) bool {
	return entry.State == port.Bound && entry.Addr == listener.Addr && (entry.Inode == listener.Inode || entry.Inode == 0)
}

func isStream(entry socket.Entry) bool { return entry.Protocol != port.UDP && entry.Peer.IsValid() }

func accepts(listener, connection socket.Entry) bool {
	if listener.Link != 0 && listener.Link != connection.Link {
		return false
	}
	return port.AddrsMeet(listener.Addr, connection.Addr) ||
		listener.Addr.IsUnspecified() && listener.Stack == port.DualStack
}

// looksAccepted guesses whether a connection with no listener is the server side. It is if the port recently
// had a listener, or if only the peer's port is ephemeral. A client that chooses its own port, as NFS does, has
// a peer port that is not ephemeral.
func looksAccepted(entry socket.Entry, ephemeral port.Range, recent *recentListeners) bool {
	if !isStream(entry) {
		return false
	}
	const usualEphemeralStart = 32768
	fromClient := entry.Peer.Port() >= min(ephemeral.From, usualEphemeralStart)
	return recent.has(entry.Key) || !ephemeral.Contains(entry.Port) && fromClient
}
