//go:build linux

package host

import (
	"hash/maphash"

	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

const (
	// maxWorkers is how many of one cgroup's sockets on one address and port get their owners looked up, on a
	// node that has more than a snapshot lists.
	maxWorkers = 8
	// maxEntries bounds the agent's memory. Past it, each cgroup may add lateEach more, up to lateEntries in all.
	maxEntries, lateEach, lateEntries = 80_000, 256, 8192
)

// listenerDump is the node's listeners as the kernel lists them. It keeps its memory from one read to the next.
type listenerDump struct {
	entries []socket.Entry
	// workers counts, by the index of an entry, the further sockets that it stands for.
	workers map[int]uint32
	// skipped are the ports of the sockets past maxEntries.
	skipped map[port.Protocol]*port.Marks
	// digest is an order-independent hash of all the sockets.
	digest uint64

	seed maphash.Seed
	// alike is the number of entries, up to the last, that differ only in their inode.
	alike int
	late  map[uint64]int
}

func newListenerDump() listenerDump {
	return listenerDump{
		workers: map[int]uint32{}, skipped: map[port.Protocol]*port.Marks{}, seed: maphash.MakeSeed(), late: map[uint64]int{},
	}
}

func (d *listenerDump) read(reader *socket.Reader) error {
	if cap(d.entries) > 4*len(d.entries)+port.MaxSockets {
		d.entries = nil // a flood has passed
	}
	d.entries, d.digest = d.entries[:0], 0
	clear(d.workers)
	clear(d.skipped)
	clear(d.late)
	return reader.Listeners(d.add)
}

func (d *listenerDump) add(entry socket.Entry) {
	type identity struct {
		addr              [16]byte
		inode, link, port uint32
		pid               int32
	}
	d.digest += maphash.Comparable(d.seed, identity{entry.Addr.As16(), entry.Inode, entry.Link, uint32(entry.Port), entry.PID})
	// The kernel lists the sockets of an SO_REUSEPORT group together.
	last := len(d.entries) - 1
	if last < 0 || !differInInode(d.entries[last], entry) {
		d.alike = 0
	}
	switch {
	case d.alike >= maxWorkers && len(d.entries) >= port.MaxSockets:
		d.workers[last]++
	case d.hasRoom(entry.Cgroup):
		d.entries = append(d.entries, entry)
		d.alike++
	default:
		if d.skipped[entry.Protocol] == nil {
			d.skipped[entry.Protocol] = &port.Marks{}
		}
		d.skipped[entry.Protocol].Add(entry.Port)
	}
}

func differInInode(a, b socket.Entry) bool {
	a.Inode = b.Inode
	return a.Port == b.Port && a == b
}

func (d *listenerDump) hasRoom(cgroup uint64) bool {
	if len(d.entries) < maxEntries {
		return true
	}
	d.late[cgroup]++
	return d.late[cgroup] <= lateEach && len(d.entries) < maxEntries+lateEntries
}
