//go:build linux

package owner

import "slices"

// busyHolder is the number of known sockets from which reading all of a process's descriptors is worth avoiding.
const busyHolder = 64

// findInBusyHolders looks in the processes that already have many sockets from the cgroup of a pending one. A new
// socket gets the lowest free descriptor, so it reads only those that no known socket has. missed means that
// such a cgroup still has a pending socket.
func (s *search) findInBusyHolders(known map[uint32]*cacheEntry) (missed bool) {
	wanted := map[uint64]socketsByInode{}
	for inode, entry := range s.pending {
		// A socket that is known and pending again has changed hands.
		if known[inode] != nil {
			continue
		}
		if wanted[entry.Cgroup] == nil {
			wanted[entry.Cgroup] = socketsByInode{}
		}
		wanted[entry.Cgroup][inode] = entry
	}
	type holder struct {
		pid    int32
		cgroup uint64
	}
	taken := map[holder][]int32{}
	for _, cached := range known {
		// What init holds may be a service's.
		if at := cached.descriptor; at.pid > initPID && wanted[cached.cgroup] != nil {
			h := holder{at.pid, cached.cgroup}
			taken[h] = append(taken[h], at.number)
		}
	}
	var searched []socketsByInode
	for h, numbers := range taken {
		if sockets := wanted[h.cgroup]; len(numbers) >= busyHolder && len(sockets) > 0 {
			s.recordHolders(scanOtherDescriptors(sockets, h.pid, numbers), s.namer.cgroups.path(h.cgroup))
			searched = append(searched, sockets)
		}
	}
	return slices.ContainsFunc(searched, func(left socketsByInode) bool { return len(left) > 0 })
}

// scanOtherDescriptors reads a process's lowest descriptors but the taken ones, and removes what it finds from wanted.
func scanOtherDescriptors(wanted socketsByInode, pid int32, taken []int32) scanResult {
	// This many may be files and connections. With more, the usual search takes over.
	const otherUses = 512
	slices.Sort(taken)
	taken = slices.Compact(taken)
	found := scanResult{descriptors: map[uint32]descriptor{}}
	at := descriptor{pid: pid}
	for reads := 2*len(wanted) + otherUses; reads > 0 && len(wanted) > 0; at.number++ {
		if len(taken) > 0 && taken[0] == at.number {
			taken = taken[1:]
			continue
		}
		reads--
		if inode := at.socket(); wanted[inode].Inode != 0 {
			found.descriptors[inode] = at
			delete(wanted, inode)
		}
	}
	return found
}
