//go:build linux

package host

import (
	"fmt"

	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/host/owner"
	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

// listenerSource is the part of a snapshot that comes from the sockets in state Listen.
type listenerSource struct {
	reader *socket.Reader
	owners *owner.Resolver
	dump   listenerDump
	// ages is nil with Options.Once.
	ages *ages

	// found has the Sockets, Blocks and Unlisted of a snapshot.
	found         port.Snapshot
	unknownOwners map[owner.Reason]int
	err           error
}

// refresh rereads the sockets, and reports whether they may have changed. Forced, it takes them to have.
func (l *listenerSource) refresh(forced bool, table *links.Table) bool {
	lastDigest, lastErr := l.dump.digest, l.err
	l.err = l.dump.read(l.reader)
	if !forced && l.err == nil && lastErr == nil && l.dump.digest == lastDigest && !l.owners.Stale() {
		return false
	}
	results := l.owners.ResolveAndCache(l.dump.entries, l.reader.Listeners)
	l.unknownOwners = map[owner.Reason]int{}
	for i, result := range results {
		// Under kind and k3d, Docker's resolver listens on loopback from outside the pid namespace. No finding
		// needs its owner, so it is not reported as unknown.
		if result.Reason != owner.Resolved && (result.Reason != owner.NoProcess || !l.dump.entries[i].Addr.IsLoopback()) {
			l.unknownOwners[result.Reason]++
		}
	}
	l.found = fitLimits(fold(&l.dump, results, table, l.ages), l.dump.skipped)
	return true
}

func (l *listenerSource) report(snapshot *port.Snapshot) {
	snapshot.Sockets, snapshot.Blocks, snapshot.Unlisted = l.found.Sockets, l.found.Blocks, l.found.Unlisted
	sockets := sourceStatus{source: port.SourceSockets}
	sockets.addError(l.err)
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
	owners.addCaveat(unknown(owner.Exiting, "a process that is exiting no longer shows its descriptors"))
	owners.report(snapshot)
}
