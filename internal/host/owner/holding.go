//go:build linux

package owner

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

// holding is what is remembered of one socket.
type holding struct {
	owner port.Owner
	doubt Doubt
	// at and mark confirm a process as the holder, and tunnelPort a link.
	at         descriptor
	mark       uint64
	tunnelPort uint16
	// unheld marks a verdict that rests on having found no holder, which only a whole walk confirms.
	unheld bool
	// servesFromOutside marks such a socket that is neither the kernel's nor on loopback.
	servesFromOutside bool
	// children are those of init, if it is the holder, at the last look.
	children []int32
	// A holding is looked at again when it is due, at growing intervals: a process is most likely
	// to exec, fork away or change its name soon after it binds.
	due      time.Time
	interval time.Duration
}

// current reports whether a holding can be kept without a search.
func (r *Resolver) current(h *holding, inode uint32, now time.Time) bool {
	if h.owner.PID != 0 && !exists(h.owner.PID) {
		return false
	}
	if now.Before(h.due) {
		return true
	}
	confirmed := h.owner.Link != "" && r.tunnel(h.tunnelPort) == h.owner.Link ||
		h.owner.PID != 0 && h.at.holds(inode) && markOf(h.owner.PID) == h.mark && (h.owner.PID != initPID || !h.mayBePassedOn(inode))
	if confirmed {
		h.schedule(now)
	}
	return confirmed
}

func (h *holding) schedule(now time.Time) {
	const firstLook = 500 * time.Millisecond
	switch {
	case h.doubt == Closed, h.doubt == Postponed, strings.HasPrefix(h.owner.Process, "runc:["):
		h.interval = firstLook // runc is about to become the container's program
	case h.unheld, h.doubt != Certain:
		h.interval = min(max(32*h.interval, 4*firstLook), time.Hour) // each look is a whole walk
	default:
		h.interval = min(max(4*h.interval, firstLook), time.Minute)
	}
	h.due = now.Add(h.interval)
}

var markSeed = maphash.MakeSeed()

// markOf changes when a process would be named otherwise.
func markOf(pid int32) uint64 {
	return maphash.String(markSeed, readFile(procPath(pid, "comm"))+readFile(procPath(pid, "cgroup")))
}

// mayBePassedOn reports whether init may have started a service with a socket that it held alone.
// It inspects only the children that are new since the last look.
func (h *holding) mayBePassedOn(inode uint32) (passed bool) {
	children, listed := childrenOf(initPID)
	for _, pid := range children {
		if _, known := slices.BinarySearch(h.children, pid); !known {
			_ = eachSocket(pid, earliest, func(held uint32, _ descriptor) bool {
				passed = passed || held == inode
				return !passed
			})
		}
	}
	if !passed {
		h.children = children
	}
	return passed || !listed
}
