//go:build linux

package host

import (
	"fmt"
	"hash/maphash"
	"time"

	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/host/owner"
	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

// listenerSource is the part of a snapshot that comes from the sockets in state Listen.
type listenerSource struct {
	reader *socket.Reader
	owners *owner.Resolver
	seed   maphash.Seed
	// digest is an order-independent hash of the last dump. It detects a change without storing the entries.
	digest uint64
	// firstSeen is when each socket first appeared. It is nil with Options.Once.
	firstSeen map[socket.Entry]time.Time
	// overLimitBudget limits the CPU for rereading when there are more sockets than a snapshot holds. Such a
	// snapshot has a gap anyway.
	overLimitBudget pace.Budget

	sockets       []port.Socket
	total         int
	unknownOwners map[owner.Reason]int
	err           error
}

// refresh rereads the sockets if they may have changed, or if forced, and reports whether it did.
func (l *listenerSource) refresh(forced bool, table *links.Table, sysctls sysctls) bool {
	if l.total > port.MaxSockets {
		start := time.Now()
		if !forced && l.overLimitBudget.Wait(start) > 0 {
			return false
		}
		defer func() { l.overLimitBudget.Spend(start, time.Now()) }()
	}
	if !forced && l.unchanged() {
		return false
	}
	l.read(table, sysctls.network().Ephemeral)
	return true
}

// unchanged reports whether the last result still holds.
func (l *listenerSource) unchanged() bool {
	var digest uint64
	err := l.reader.Listeners(func(entry socket.Entry) { digest += l.hash(entry) })
	return err == nil && l.err == nil && digest == l.digest && !l.owners.Stale()
}

func (l *listenerSource) hash(entry socket.Entry) uint64 {
	type identity struct {
		addr              [16]byte
		inode, link, port uint32
		pid               int32
	}
	return maphash.Comparable(l.seed, identity{entry.Addr.As16(), entry.Inode, entry.Link, uint32(entry.Port), entry.PID})
}

func (l *listenerSource) read(table *links.Table, ephemeral port.Range) {
	entries := make([]socket.Entry, 0, len(l.sockets)+16)
	l.digest, l.total = 0, 0
	l.err = l.reader.Listeners(func(entry socket.Entry) {
		l.digest += l.hash(entry)
		l.total++
		entries = append(entries, entry)
		if len(entries) == 2*port.MaxSockets {
			entries = truncateEntries(entries, ephemeral)
		}
	})
	entries = truncateEntries(entries, ephemeral)

	now, firstSeen := time.Now(), make(map[socket.Entry]time.Time, len(l.firstSeen))
	sockets := make([]port.Socket, 0, len(entries))
	l.unknownOwners = map[owner.Reason]int{}
	for i, result := range l.owners.ResolveAndCache(entries, l.reader.Listeners) {
		if result.Reason == owner.Closed {
			continue
		}
		// Under kind and k3d, Docker's resolver listens on loopback from outside the pid namespace. No finding
		// needs its owner, so it is not reported as unknown.
		if result.Reason != owner.NoProcess || !entries[i].Addr.IsLoopback() {
			l.unknownOwners[result.Reason]++
		}
		next := newSocket(entries[i], result.Owner, table)
		if l.firstSeen != nil {
			next.Since = l.firstSeen[entries[i]]
			if next.Since.IsZero() {
				next.Since = now
			}
			firstSeen[entries[i]] = next.Since
		}
		sockets = append(sockets, next)
	}
	if l.firstSeen != nil {
		l.firstSeen = firstSeen
	}
	l.sockets = mergeSockets(sockets)
}

func (l *listenerSource) report(snapshot *port.Snapshot) {
	snapshot.Sockets = l.sockets

	sockets := sourceStatus{source: port.SourceSockets}
	sockets.addError(l.err)
	if l.total > port.MaxSockets {
		sockets.addGap(truncated(port.MaxSockets, l.total, "sockets"))
	}
	sockets.addCaveat(l.reader.Caveat())
	sockets.report(snapshot)

	owners := sourceStatus{source: port.SourceOwners}
	unknown := func(reason owner.Reason, why string) string {
		switch count := l.unknownOwners[reason]; count {
		case 0:
			return ""
		case 1:
			return "the owner of 1 socket is unknown: " + why
		default:
			return fmt.Sprintf("the owners of %d sockets are unknown: %s", count, why)
		}
	}
	owners.addGap(unknown(owner.Denied,
		"inspecting other users' processes needs root, with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"))
	owners.addGap(unknown(owner.Postponed, "sockets change too fast to search all descriptors each time"))
	owners.addCaveat(unknown(owner.NoProcess,
		"no visible process has a descriptor, and no cgroup tells of one outside this pid namespace"))
	owners.report(snapshot)
}
