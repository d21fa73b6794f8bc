//go:build linux

package netfilter

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/netfilter_ipv4/ip_tables.h. IPv6 has the same.
const (
	getInfo    = 64
	getEntries = 65
	// entriesOffset is where the rules start in struct ipt_get_entries.
	entriesOffset = 40
)

// LegacyMemory is held by whoever has read tables of iptables-legacy, since those may take half of the memory.
var LegacyMemory sync.Mutex

// LegacyInfo mirrors struct ipt_getinfo. The kernel has no counter of changes, but a change nearly always alters this.
type LegacyInfo struct {
	name         [32]byte
	validHooks   uint32
	starts, ends [5]uint32
	entries      uint32
	Size         uint32
}

// Legacy is iptables-legacy, for one family, in the network namespace of the calling thread.
type Legacy Family

// Has reports whether a table is in use. Asking for one that is not would create it.
func (l Legacy) Has(table string) (bool, error) {
	path := "/proc/thread-self/net/ip_tables_names"
	if Family(l) == IPv6 {
		path = "/proc/thread-self/net/ip6_tables_names"
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	names := [128]byte{'\n'}
	_, err = unix.Read(fd, names[1:])
	return bytes.Contains(names[:], []byte("\n"+table+"\n")), err
}

// Info describes a table that is in use.
func (l Legacy) Info(table string) (info LegacyInfo, err error) {
	copy(info.name[:], table)
	return info, l.getsockopt(getInfo, unsafe.Pointer(&info), unsafe.Sizeof(info))
}

// CheckLegacySize refuses tables that would not fit in memory. The limit is half of GOMEMLIMIT, or 64 MiB if that
// is not set.
func CheckLegacySize(what string, size int64) error {
	const mebibyte = 1 << 20
	maxSize := int64(64 * mebibyte)
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		maxSize = limit / 2
	}
	if size <= maxSize {
		return nil
	}
	// The message omits the actual size, so that it does not change with every Service.
	return fmt.Errorf("%s is over the limit of %d MiB, and the kernel gives it only as a whole; "+
		"the limit is half of GOMEMLIMIT, which the chart derives from agent.resources.limits.memory", what, maxSize/mebibyte)
}

// Read returns a table with its hooks, which is valid until release is called. If the table has been replaced since
// Info, the error is EAGAIN.
func (l Legacy) Read(info LegacyInfo) (table *LegacyTable, release func(), err error) {
	// The table can be tens of megabytes. It is mapped outside Go's heap, so that it is freed at once.
	buffer, err := unix.Mmap(-1, 0, entriesOffset+int(info.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, nil, err
	}
	release = func() { _ = unix.Munmap(buffer) }
	// Page faults are most of the cost. If madvise fails, the read is only slower.
	_ = unix.Madvise(buffer, unix.MADV_HUGEPAGE)
	_ = unix.Madvise(buffer, unix.MADV_POPULATE_WRITE)
	copy(buffer, info.name[:])
	binary.NativeEndian.PutUint32(buffer[len(info.name):], info.Size)
	if err = l.getsockopt(getEntries, unsafe.Pointer(&buffer[0]), uintptr(len(buffer))); err == nil {
		table, err = decodeLegacy(Family(l), info, buffer[entriesOffset:])
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return table, release, nil
}

// getsockopt is for options that take input, for which x/sys has no call.
func (l Legacy) getsockopt(name int, value unsafe.Pointer, size uintptr) error {
	isIPv4 := Family(l) == IPv4
	// Any socket will do, and this one is never bound.
	fd, err := unix.Socket(either(isIPv4, unix.AF_INET, unix.AF_INET6), unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	length, level := uint32(size), either(isIPv4, unix.SOL_IP, unix.SOL_IPV6)
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), uintptr(name), uintptr(value),
		uintptr(unsafe.Pointer(&length)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}
