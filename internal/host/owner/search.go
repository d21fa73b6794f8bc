//go:build linux

package owner

import (
	"errors"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/port"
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
	inInit := s.heldByInit()
	// Listed before the walk, so that a service that starts during it counts as new.
	children, _ := childrenOf(initPID)
	others := allProcesses()
	s.among(others, "", s.left, earliest)
	for inode, at := range inInit {
		s.creditInit(inode, at, children)
	}
	s.among(others, "", s.left, latest)
	s.among(others, "", s.left, everything)
	s.dropClosed(recheck)
	for inode := range s.left {
		s.record(inode, holding{doubt: s.unfinished})
	}
}

// inOwnCgroups looks in the cgroup where each socket was made, which its holder has rarely left.
func (s *search) inOwnCgroups() {
	byCgroup := map[uint64]wanted{}
	for inode, entry := range s.left {
		if byCgroup[entry.Cgroup] == nil {
			byCgroup[entry.Cgroup] = wanted{}
		}
		byCgroup[entry.Cgroup][inode] = entry
	}
	for id, group := range byCgroup {
		path := s.namer.cgroups.path(id)
		members := s.namer.cgroups.members(path)
		for _, reach := range []extent{earliest, latest, everything} {
			s.among(members, path, group, reach)
		}
	}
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

// among searches processes other than init for a group of sockets. cgroup is their path, if known.
func (s *search) among(pids []int32, cgroup string, group wanted, reach extent) {
	if len(group) == 0 || len(pids) == 0 {
		return
	}
	if start := time.Now(); reach == everything {
		if s.budget.Wait(start) > 0 {
			s.unfinished = Postponed
			return
		}
		defer func() { s.budget.Spend(start, time.Now()) }()
	}
	for _, pid := range pids {
		if pid == initPID {
			continue
		}
		s.note(eachSocket(pid, reach, func(inode uint32, at descriptor) bool {
			if _, sought := group[inode]; sought && s.credit(inode, at, cgroup) {
				delete(group, inode)
			}
			return len(group) > 0
		}))
		if len(group) == 0 {
			return
		}
	}
}

func (s *search) note(err error) {
	if errors.Is(err, os.ErrPermission) {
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

func (s *search) heldByInit() map[uint32]descriptor {
	held := map[uint32]descriptor{}
	s.note(eachSocket(initPID, everything, func(inode uint32, at descriptor) bool {
		if _, sought := s.left[inode]; sought {
			held[inode] = at
		}
		return true
	}))
	return held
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
