//go:build linux

package host

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/host/owner"
	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

// prober answers probes on a netlink socket of its own, so that a slow one holds up no scan.
type prober struct {
	mutex  sync.Mutex
	reader *socket.Reader
	bound  boundSockets
	owners *owner.Resolver
	links  *links.Watcher
	served *servedPorts
	// settings is read for each probe, which may come before any scan.
	settings settings
}

// tally counts connections that look alike, so that one search finds the owner of them all.
type tally struct {
	count   uint32
	expires time.Duration
	sample  socket.Entry
}

// maxTallies bounds the memory of a probe. It leaves room for connections that are dropped later.
const maxTallies = 2 * port.MaxSockets

// likeness is what the sockets in one tally have in common.
func likeness(entry socket.Entry) socket.Entry {
	if entry.State != port.Listen && entry.State != port.Bound {
		entry.Peer, entry.Expires, entry.Inode = netip.AddrPort{}, 0, min(entry.Inode, 1)
	}
	return entry
}

func (p *prober) probe(ranges port.Ranges) port.Probe {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	ranges = ranges.Merged()
	p.settings.refresh()
	ephemeral, table := p.settings.network().Ephemeral, p.links.Table()

	var gaps, tcpGaps coverage
	list, err := p.lister(ranges)
	tcpGaps.fail(err)
	tallies, overflow, err := count(list)
	gaps.fail(err)
	entries := withoutAccepted(tallies)
	if overflow || len(entries) > port.MaxSockets {
		gaps.miss(fmt.Sprintf("truncated to %d sockets: ask about fewer ports", port.MaxSockets))
	}
	entries = mostUseful(entries, ephemeral)

	var sockets []port.Socket
	for i, result := range p.owners.Others(entries, list) {
		// A socket that was closed meanwhile stays: it held the port when asked, and a TIME_WAIT may follow.
		next, counted := socketOf(entries[i], result.Owner, table), tallies[likeness(entries[i])]
		next.Count, next.Expires = counted.count, counted.expires
		next.Accepted = isAccepted(entries[i], ephemeral, p.served)
		sockets = append(sockets, next)
	}
	return port.Probe{Sockets: fold(sockets), Gap: gaps.reason(), TCPGap: tcpGaps.reason()}
}

// lister returns a function that lists the sockets on some ports. The error says why it may miss
// TCP sockets that are only bound. Where those take a walk, that comes first: a socket that starts
// to listen meanwhile then shows in the dump.
func (p *prober) lister(ranges port.Ranges) (list owner.Recheck, err error) {
	var bound []socket.Entry
	if !p.reader.ShowsBound() {
		bound, err = p.bound.onPorts(ranges, p.owners.HasOutsiders())
	}
	again := false
	return func(visit func(socket.Entry)) error {
		// A later call asks whether sockets are still there, so with none there is no need to walk.
		if again && len(bound) > 0 {
			bound, _ = p.bound.onPorts(ranges, false)
		}
		again = true
		for _, entry := range bound {
			visit(entry)
		}
		return p.reader.OnPorts(ranges, visit)
	}, err
}

func count(list owner.Recheck) (tallies map[socket.Entry]*tally, overflow bool, err error) {
	tallies = map[socket.Entry]*tally{}
	err = list(func(entry socket.Entry) {
		counted := tallies[likeness(entry)]
		if counted == nil {
			if len(tallies) == maxTallies {
				overflow = true
				return
			}
			counted = &tally{sample: entry}
			tallies[likeness(entry)] = counted
		}
		counted.count++
		counted.expires = max(counted.expires, entry.Expires)
	})
	return tallies, overflow, err
}

// withoutAccepted returns a sample of each tally, except for connections that a listener stands for.
func withoutAccepted(tallies map[socket.Entry]*tally) []socket.Entry {
	listening := map[port.Key][]socket.Entry{}
	for entry := range tallies {
		if entry.State == port.Listen {
			listening[entry.Key] = append(listening[entry.Key], entry)
		}
	}
	var entries []socket.Entry
	for _, counted := range tallies {
		entry := counted.sample
		if !isStream(entry) || !slices.ContainsFunc(listening[entry.Key], func(l socket.Entry) bool { return accepts(l, entry) }) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func isStream(entry socket.Entry) bool { return entry.Protocol != port.UDP && entry.Peer.IsValid() }

func accepts(listener, connection socket.Entry) bool {
	if listener.Link != 0 && listener.Link != connection.Link {
		return false
	}
	return port.AddrsMeet(listener.Addr, connection.Addr) || listener.Addr.IsUnspecified() && listener.Stack == port.DualStack
}

// isAccepted guesses which side a connection is, now that there is no listener to tell by. A client
// that picks its own port, as NFS does, differs from a server in that its peer's is not ephemeral.
func isAccepted(entry socket.Entry, ephemeral port.Range, served *servedPorts) bool {
	if !isStream(entry) {
		return false
	}
	const usualEphemeralStart = 32768
	fromClient := entry.Peer.Port() >= min(ephemeral.From, usualEphemeralStart)
	return served.has(entry.Key) || !ephemeral.Contains(entry.Port) && fromClient
}
