//go:build linux

// Package owner finds who holds a socket: the process, and its systemd unit, container and pod.
package owner

import (
	"sync"
	"time"

	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

// Doubt says why a socket has no owner.
type Doubt uint8

// The reasons.
const (
	// Certain is for a socket whose owner is known.
	Certain Doubt = iota
	// Closed is for a socket that went away during the search.
	Closed
	// NoProcess means that no visible process holds the socket, and that its cgroup does not tell
	// whether the kernel does or a process outside this pid namespace.
	NoProcess
	// Postponed means that the search has used up its share of the processor for now.
	Postponed
	// Denied means that some processes may not be inspected.
	Denied
)

// Result is the owner of a socket, or else the reason why there is none.
type Result struct {
	Owner port.Owner
	Doubt Doubt
}

// Recheck lists the sockets in question once more.
type Recheck func(visit func(socket.Entry)) error

// Resolver finds owners and remembers them by inode. It is safe for concurrent use.
type Resolver struct {
	namer  *Namer
	tunnel func(number uint16) string

	mutex  sync.Mutex
	cache  map[uint32]*holding
	budget pace.Budget
}

// NewResolver returns a Resolver. tunnel names the link, if any, that listens on a UDP port.
func NewResolver(namer *Namer, tunnel func(number uint16) string) *Resolver {
	return &Resolver{
		namer:  namer,
		tunnel: tunnel,
		cache:  map[uint32]*holding{},
		budget: pace.Budget{Burst: 5 * time.Second, OneIn: 100, MaxWait: 15 * time.Second},
	}
}

// Listeners finds the owner of each entry, and forgets all other sockets.
func (r *Resolver) Listeners(entries []socket.Entry, recheck Recheck) []Result {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	results := r.resolve(entries, recheck)
	kept := make(map[uint32]*holding, len(entries))
	for _, entry := range entries {
		if found := r.cache[entry.Inode]; found != nil {
			kept[entry.Inode] = found
		}
	}
	r.cache = kept
	return results
}

// Others finds the owner of each entry, and remembers nothing new.
func (r *Resolver) Others(entries []socket.Entry, recheck Recheck) []Result {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	listeners := r.cache
	defer func() { r.cache = listeners }()
	r.cache = map[uint32]*holding{}
	for _, entry := range entries {
		if found := listeners[entry.Inode]; found != nil {
			r.cache[entry.Inode] = new(*found)
		}
	}
	return r.resolve(entries, recheck)
}

// Stale reports whether Listeners might now answer otherwise for the same entries. It walks nothing.
func (r *Resolver) Stale() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	now := time.Now()
	for inode, found := range r.cache {
		if !r.current(found, inode, now) {
			return true
		}
	}
	return false
}

// HasOutsiders reports whether a process outside this pid namespace serves anything but loopback.
func (r *Resolver) HasOutsiders() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, found := range r.cache {
		if found.servesFromOutside {
			return true
		}
	}
	return false
}

func (r *Resolver) resolve(entries []socket.Entry, recheck Recheck) []Result {
	now, left := time.Now(), wanted{}
	for _, entry := range entries {
		if found := r.cache[entry.Inode]; entry.Inode != 0 && (found == nil || !r.current(found, entry.Inode, now)) {
			left[entry.Inode] = entry
		}
	}
	r.search(left, recheck)
	results := make([]Result, len(entries))
	for i, entry := range entries {
		results[i].Doubt = NoProcess
		if found := r.cache[entry.Inode]; found != nil {
			results[i] = Result{found.owner, found.doubt}
		} else if entry.PID != 0 {
			if process, ok := r.namer.OfPID(entry.PID); ok {
				results[i] = Result{Owner: process.Owner}
			}
		} else if !isRoot() {
			results[i].Doubt = Denied
		}
	}
	return results
}

func (r *Resolver) remember(inode uint32, found holding) {
	if old := r.cache[inode]; old != nil && old.owner == found.owner && old.doubt == found.doubt {
		found.interval = old.interval
	}
	found.schedule(time.Now())
	r.cache[inode] = &found
}
