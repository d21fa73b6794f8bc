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

// listeners is the part of a snapshot that comes from the sockets in state Listen.
type listeners struct {
	reader *socket.Reader
	owners *owner.Resolver
	seed   maphash.Seed
	// digest stands for the last dump, in any order, so that an unchanged one is not even stored.
	digest uint64
	// since is nil for a single scan.
	since map[socket.Entry]time.Time
	// crowded paces the reads of more sockets than a snapshot holds, which is a gap in any case.
	crowded pace.Budget

	sockets []port.Socket
	total   int
	doubts  map[owner.Doubt]int
	err     error
}

// refresh rereads the sockets if they may have changed, or if forced, and reports whether it did.
func (l *listeners) refresh(forced bool, table *links.Table, settings settings) bool {
	if start := time.Now(); l.total > port.MaxSockets {
		if !forced && l.crowded.Wait(start) > 0 {
			return false
		}
		defer func() { l.crowded.Spend(start, time.Now()) }()
	}
	if !forced && l.unchanged() {
		return false
	}
	l.read(table, settings.network().Ephemeral)
	return true
}

// unchanged reports whether the last result still holds.
func (l *listeners) unchanged() bool {
	var digest uint64
	err := l.reader.Listeners(func(entry socket.Entry) { digest += l.hash(entry) })
	return err == nil && l.err == nil && digest == l.digest && !l.owners.Stale()
}

func (l *listeners) hash(entry socket.Entry) uint64 {
	type identity struct {
		addr              [16]byte
		inode, link, port uint32
		pid               int32
	}
	return maphash.Comparable(l.seed, identity{entry.Addr.As16(), entry.Inode, entry.Link, uint32(entry.Port), entry.PID})
}

func (l *listeners) read(table *links.Table, ephemeral port.Range) {
	entries := make([]socket.Entry, 0, len(l.sockets)+16)
	l.digest, l.total = 0, 0
	l.err = l.reader.Listeners(func(entry socket.Entry) {
		l.digest += l.hash(entry)
		l.total++
		if entries = append(entries, entry); len(entries) == 2*port.MaxSockets {
			entries = mostUseful(entries, ephemeral)
		}
	})
	entries = mostUseful(entries, ephemeral)

	now, since := time.Now(), make(map[socket.Entry]time.Time, len(l.since))
	sockets := make([]port.Socket, 0, len(entries))
	l.doubts = map[owner.Doubt]int{}
	for i, result := range l.owners.Listeners(entries, l.reader.Listeners) {
		if result.Doubt == owner.Closed {
			continue
		}
		// Under kind and k3d, Docker's resolver listens on loopback from outside. Nothing depends on its name.
		if result.Doubt != owner.NoProcess || !entries[i].Addr.IsLoopback() {
			l.doubts[result.Doubt]++
		}
		next := socketOf(entries[i], result.Owner, table)
		if l.since != nil {
			if next.Since = l.since[entries[i]]; next.Since.IsZero() {
				next.Since = now
			}
			since[entries[i]] = next.Since
		}
		sockets = append(sockets, next)
	}
	if l.since != nil {
		l.since = since
	}
	l.sockets = fold(sockets)
}

func (l *listeners) report(snapshot *port.Snapshot) {
	snapshot.Sockets = l.sockets

	sockets := coverage{source: port.SourceSockets}
	sockets.fail(l.err)
	if l.total > port.MaxSockets {
		sockets.miss(truncated(port.MaxSockets, l.total, "sockets"))
	}
	sockets.caveat(l.reader.Caveat())
	sockets.report(snapshot)

	owners := coverage{source: port.SourceOwners}
	unknown := func(doubt owner.Doubt, why string) string {
		switch count := l.doubts[doubt]; count {
		case 0:
			return ""
		case 1:
			return "the owner of 1 socket is unknown: " + why
		default:
			return fmt.Sprintf("the owners of %d sockets are unknown: %s", count, why)
		}
	}
	owners.miss(unknown(owner.Denied, "inspecting other users' processes needs root, with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"))
	owners.miss(unknown(owner.Postponed, "sockets change too fast to search all descriptors each time"))
	owners.caveat(unknown(owner.NoProcess, "no visible process has a descriptor, and no cgroup tells of one outside this pid namespace"))
	owners.report(snapshot)
}
