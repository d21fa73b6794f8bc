//go:build linux

package owner

import (
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

const initPID = 1

// wanted is the sockets whose holders are still sought, by inode.
type wanted map[uint32]socket.Entry

// search is one hunt for holders, from the cheapest way to the dearest.
type search struct {
	*Resolver
	left wanted
	// processes saves rereading one that holds many sockets.
	processes map[int32]holding
	// unfinished is the verdict on what is left at the end.
	unfinished Doubt
}

func (r *Resolver) search(left wanted, recheck Recheck) {
	s := search{Resolver: r, left: left, processes: map[int32]holding{}, unfinished: NoProcess}
	s.inOwnCgroups()
	s.inTunnels()
	// Most sockets that are not found by now were closed meanwhile, and would cost a whole walk.
	s.dropClosed(recheck)
	if len(s.left) == 0 {
		return
	}
	if !isRoot() {
		s.unfinished = Denied // /proc may hide other users' processes altogether
	}
	var inInit finds
	inInit.locate(s.left, []int32{initPID}, earliest)
	inInit.locate(s.left, []int32{initPID}, rest)
	// Listed before the walk, so that a service that starts during it counts as new.
	children, _ := childrenOf(initPID)
	others := withoutInit(allProcesses())
	s.among(others, earliest)
	for inode, at := range inInit.at {
		s.creditInit(inode, at, children)
	}
	s.among(others, latest)
	if start := time.Now(); len(s.left) > 0 && s.budget.Wait(start) > 0 {
		s.unfinished = max(s.unfinished, Postponed)
	} else if len(s.left) > 0 {
		s.among(others, rest)
		s.budget.Spend(start, time.Now())
	}
	if inInit.denied {
		s.unfinished = Denied
	}
	s.dropClosed(recheck)
	for inode, entry := range s.left {
		s.record(inode, s.notFound(entry))
	}
}

// notFound is the verdict on a socket that the search has not found.
func (s *search) notFound(entry socket.Entry) holding {
	// An earlier walk's verdict stands until there is time for another.
	earlier := s.cache[entry.Inode]
	if s.unfinished == Denied || s.unfinished == Postponed && (earlier == nil || !earlier.unheld) {
		return holding{doubt: s.unfinished}
	}
	result := s.namer.ofUnheld(entry)
	return holding{owner: result.Owner, doubt: result.Doubt, unheld: true, servesFromOutside: !result.Owner.Kernel && !entry.Addr.IsLoopback()}
}

// maxWorkers bounds the processors that a search takes at once.
const maxWorkers = 4

// inOwnCgroups looks in the cgroup where each socket was made, which its holder has rarely left.
func (s *search) inOwnCgroups() {
	type job struct {
		sought wanted
		path   string
		finds
		// deep is the time spent beyond the first and last descriptors.
		deep time.Duration
	}
	jobs := map[uint64]*job{}
	queue := make(chan uint64, len(s.left))
	for inode, entry := range s.left {
		if jobs[entry.Cgroup] == nil {
			jobs[entry.Cgroup] = &job{sought: wanted{}}
			queue <- entry.Cgroup
		}
		jobs[entry.Cgroup].sought[inode] = entry
	}
	close(queue)
	mayGoDeep := s.budget.Wait(time.Now()) <= 0
	var workers sync.WaitGroup
	work := func() {
		for id := range queue {
			j := jobs[id]
			j.path = s.namer.cgroups.path(id)
			members := withoutInit(s.namer.cgroups.members(j.path))
			j.locate(j.sought, members, earliest)
			j.locate(j.sought, members, latest)
			if start := time.Now(); mayGoDeep {
				j.locate(j.sought, members, rest)
				j.deep = time.Since(start)
			}
		}
	}
	for range min(len(jobs), runtime.GOMAXPROCS(0), maxWorkers) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	for _, j := range jobs {
		s.take(j.finds, j.path)
		now := time.Now()
		s.budget.Spend(now.Add(-j.deep), now)
	}
}

// withoutInit leaves init for last, since it shares its sockets with the services that they are for.
func withoutInit(pids []int32) []int32 {
	return slices.DeleteFunc(pids, func(pid int32) bool { return pid == initPID })
}

func (s *search) inTunnels() {
	for inode, entry := range s.left {
		if entry.Protocol != port.UDP || entry.State != port.Listen || !entry.Addr.IsUnspecified() {
			continue
		}
		if link := s.tunnel(entry.Port); link != "" {
			s.record(inode, holding{owner: port.Owner{Kernel: true, Link: link}, tunnelPort: entry.Port})
		}
	}
}

func (s *search) dropClosed(recheck Recheck) {
	if len(s.left) == 0 {
		return
	}
	closed := maps.Clone(s.left)
	if recheck(func(entry socket.Entry) { delete(closed, entry.Inode) }) != nil {
		return
	}
	for inode := range closed {
		s.record(inode, holding{doubt: Closed})
	}
}

// among searches processes for all the sockets that are left.
func (s *search) among(pids []int32, reach extent) {
	var found finds
	found.locate(s.left, pids, reach)
	s.take(found, "")
}

// take credits the holders that were found. cgroup is their path, if known.
func (s *search) take(found finds, cgroup string) {
	for inode, at := range found.at {
		if !s.credit(inode, at, cgroup) {
			s.unfinished = max(s.unfinished, Postponed) // it has just ended, and may have left an heir
		}
	}
	if found.denied {
		s.unfinished = Denied
	}
}

// credit records the holder of a socket. Workers inherit a listener from their master, which is
// the stable choice, so it climbs for as long as the parent holds the socket too.
func (s *search) credit(inode uint32, at descriptor, cgroup string) bool {
	state, ok := statusOf(at.pid)
	if !ok {
		return false
	}
	if parent := (descriptor{state.parent, at.number}); parent.pid > initPID && parent.holds(inode) &&
		readFile(procPath(parent.pid, "cgroup")) == readFile(procPath(at.pid, "cgroup")) && s.credit(inode, parent, cgroup) {
		return true
	}
	found, ok := s.describe(at.pid, cgroup)
	if found.at = at; ok {
		s.record(inode, found)
	}
	return ok
}

// describe fails for a process that has ended.
func (s *search) describe(pid int32, cgroup string) (holding, bool) {
	if found, known := s.processes[pid]; known {
		return found, true
	}
	// The mark comes first, so that a change in between shows at the next look.
	mark := markOf(pid)
	state, ok := statusOf(pid)
	if ok {
		s.processes[pid] = holding{owner: s.namer.name(pid, state, cgroup), mark: mark}
	}
	return s.processes[pid], ok
}

// creditInit marks a socket that systemd holds as activated, and gives it to init only if no
// service has it too. systemd makes such a socket in its .socket unit's cgroup where it can.
func (s *search) creditInit(inode uint32, at descriptor, children []int32) {
	entry, onlyInit := s.left[inode]
	if onlyInit && !s.credit(inode, at, "") {
		return
	}
	found := s.cache[inode]
	found.children = children
	if state, _ := statusOf(initPID); state.name != "systemd" {
		return
	}
	found.owner.Activated = true
	if unit := fromPath(s.namer.cgroups.path(entry.Cgroup)).Unit; strings.HasSuffix(unit, ".socket") {
		found.owner.Unit = unit
	}
}

func (s *search) record(inode uint32, found holding) {
	delete(s.left, inode)
	s.remember(inode, found)
}
