//go:build linux

package owner

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

// cacheEntry is the result of the last search for one socket's owner.
type cacheEntry struct {
	owner  port.Owner
	reason Reason
	// descriptor and fingerprint are used to revalidate a process as the holder, and tunnelPort a link.
	descriptor  descriptor
	fingerprint uint64
	tunnelPort  uint16
	// noVisibleHolder means that the owner was inferred because no visible process holds the socket. Only a
	// scan of all processes can revalidate that.
	noVisibleHolder bool
	// heldOutsidePIDNamespace is set with noVisibleHolder if the socket is neither the kernel's nor on
	// loopback.
	heldOutsidePIDNamespace bool
	// initChildren are init's children at the last check, if init holds the socket.
	initChildren []int32
	// nextCheck is when to revalidate the entry. The interval grows, because a process is most likely to exec,
	// fork or rename itself soon after it binds.
	nextCheck time.Time
	interval  time.Duration
}

// revalidate reports whether a cache entry can be kept without a search. If it had to check the holder, it
// schedules the next check.
func (r *Resolver) revalidate(cached *cacheEntry, inode uint32, now time.Time) bool {
	if cached.owner.PID != 0 && !processExists(cached.owner.PID) {
		return false
	}
	if now.Before(cached.nextCheck) {
		return true
	}
	sameTunnel := cached.owner.Link != "" && r.findTunnel(cached.tunnelPort) == cached.owner.Link
	if !sameTunnel && !cached.hasSameProcess(inode) {
		return false
	}
	cached.scheduleCheck(now)
	return true
}

func (c *cacheEntry) hasSameProcess(inode uint32) bool {
	pid := c.owner.PID
	return pid != 0 && c.descriptor.holds(inode) && processFingerprint(pid) == c.fingerprint &&
		(pid != initPID || !c.mayBeInheritedByService(inode))
}

func (c *cacheEntry) scheduleCheck(now time.Time) {
	const minInterval = 500 * time.Millisecond
	switch {
	case c.reason == Closed, c.reason == Postponed, strings.HasPrefix(c.owner.Process, "runc:["):
		c.interval = minInterval // runc is about to become the container's program
	case c.noVisibleHolder, c.reason != Resolved:
		c.interval = min(max(32*c.interval, 4*minInterval), time.Hour) // each check scans all processes
	default:
		c.interval = min(max(4*c.interval, minInterval), time.Minute)
	}
	c.nextCheck = now.Add(c.interval)
}

var fingerprintSeed = maphash.MakeSeed()

// processFingerprint hashes a process's name and cgroups, from which its owner is derived.
func processFingerprint(pid int32) uint64 {
	return maphash.String(fingerprintSeed, readFile(procPath(pid, "comm"))+readFile(procPath(pid, "cgroup")))
}

// mayBeInheritedByService reports whether init may have started a service with a socket that it held alone.
// It inspects only the children that are new since the last check.
func (c *cacheEntry) mayBeInheritedByService(inode uint32) (inherited bool) {
	children, listed := childrenOf(initPID)
	for _, pid := range children {
		if _, known := slices.BinarySearch(c.initChildren, pid); !known {
			_ = eachSocket(pid, firstFDs, func(held uint32, _ descriptor) bool {
				inherited = inherited || held == inode
				return !inherited
			})
		}
	}
	if !inherited {
		c.initChildren = children
	}
	return inherited || !listed
}
