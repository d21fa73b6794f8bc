//go:build linux

package socket

import (
	"bufio"
	"bytes"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"runtime/debug"
	"structs"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

//go:generate ../../../tools/compile-bpf.sh bpf/bound.c bpf/bound.o

//go:embed bpf/bound.o
var boundObject []byte

// iterationTimeout stops the iterator in time for the probe's answer. It can be checked because a read returns
// after a million descriptors at the latest.
const iterationTimeout = 1500 * time.Millisecond

// boundRecord mirrors struct record of bpf/bound.c.
type boundRecord struct {
	_                structs.HostLayout
	Cgroup           uint64
	Addr             [16]byte
	Inode, UID, Link uint32
	Port             uint16
	V6Only, _        uint8
}

func (r boundRecord) entry() Entry {
	entry := Entry{
		Key: port.Key{Protocol: port.TCP, Port: r.Port}, Addr: netip.AddrFrom16(r.Addr).Unmap(), State: port.Bound,
		UID: r.UID, Link: r.Link, Inode: r.Inode, Cgroup: r.Cgroup,
	}
	if entry.Addr.Is6() {
		entry.Stack = stackOf(r.V6Only)
	}
	return entry
}

// BoundIterator finds the TCP sockets that are bound and do not listen where sock_diag cannot. It walks
// the descriptors of all the processes in the caller's pid namespace, inside the kernel.
type BoundIterator struct {
	iter *link.Iter
}

// OpenBoundIterator loads the iterator for the caller's network namespace. It costs nothing until it is used.
func OpenBoundIterator() (*BoundIterator, error) {
	// The kernel's types take several megabytes, and are needed only for loading.
	defer debug.FreeOSMemory()
	iterator, err := loadIterator()
	var rejected *ebpf.VerifierError
	switch {
	case err == nil:
		return &BoundIterator{iterator}, nil
	case errors.Is(err, os.ErrPermission) && !errors.As(err, &rejected):
		return nil, errors.New("it needs root, with CAP_BPF and CAP_PERFMON")
	case errors.Is(err, ebpf.ErrNotSupported):
		return nil, errors.New("it needs Linux 5.8 or later, with BTF")
	default:
		return nil, err
	}
}

func loadIterator() (*link.Iter, error) {
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/thread-self/ns/net", &namespace); err != nil {
		return nil, fmt.Errorf("finding the network namespace: %w", err)
	}
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(boundObject))
	if err != nil {
		return nil, err
	}
	if err := spec.Variables["netns_inode"].Set(uint32(namespace.Ino)); err != nil {
		return nil, err
	}
	collection, err := ebpf.NewCollection(spec)
	if err != nil {
		return nil, err
	}
	defer collection.Close()
	return link.AttachIter(link.IterOptions{Program: collection.Programs["list_bound"]})
}

// Close unloads the iterator.
func (it *BoundIterator) Close() error { return it.iter.Close() }

// OnPorts lists the sockets on some ports, each once, and at most port.MaxSockets of them. With an
// error it lists those that it found.
func (it *BoundIterator) OnPorts(ranges port.Ranges) (entries []Entry, err error) {
	output, err := it.iter.Open()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	records, listed := bufio.NewReader(output), map[uint32]bool{}
	for start := time.Now(); time.Since(start) < iterationTimeout; {
		var record boundRecord
		switch err := binary.Read(records, binary.NativeEndian, &record); {
		case errors.Is(err, io.EOF):
			return entries, nil
		case errors.Is(err, unix.EAGAIN):
			// The kernel visited many descriptors and found no bound socket. Read again.
		case err != nil:
			return entries, err
		case !ranges.Contains(record.Port) || listed[record.Inode]:
		case len(entries) == port.MaxSockets:
			return entries, fmt.Errorf("it found more than %d", port.MaxSockets)
		default:
			listed[record.Inode] = true
			entries = append(entries, record.entry())
		}
	}
	return entries, fmt.Errorf("it was stopped after %s, since the node has too many descriptors", iterationTimeout)
}
