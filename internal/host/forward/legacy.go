//go:build linux

package forward

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/model/port"
)

// From linux/netfilter_ipv4/ip_tables.h. IPv6 has the same.
const (
	getInfo    = 64
	getEntries = 65
	// entriesOffset is where the rules start in struct ipt_get_entries.
	entriesOffset = 40
	natPriority   = -100
)

// legacyInfo mirrors struct ipt_getinfo.
type legacyInfo struct {
	name          [32]byte
	validHooks    uint32
	starts, ends  [5]uint32
	entries, size uint32
}

// legacyBackend reads one family's nat table of iptables-legacy. The kernel gives the table only as a
// whole, and has no counter of changes, but a change nearly always alters its size.
type legacyBackend struct {
	lastRead
	family        family
	domain, level int
	namesFile     string
	info          legacyInfo
	proxy         port.Proxy
	// resizeBudget limits the reads after a change of size, and pollBudget those that look for other changes.
	// Both wait less than the default grace period, so that stale rules do not become a finding.
	resizeBudget, pollBudget pace.Budget
	// needsRead says that the size has changed since the last read, even if it is now the same again.
	needsRead bool
}

func newLegacyBackend(f family) *legacyBackend {
	b := &legacyBackend{
		family: f, domain: unix.AF_INET, level: unix.SOL_IP, namesFile: "/proc/self/net/ip_tables_names",
		resizeBudget: pace.Budget{Burst: 200 * time.Millisecond, OneIn: 500, MaxWait: 10 * time.Second},
		pollBudget:   pace.Budget{OneIn: 2000, MaxWait: 20 * time.Second},
	}
	if f == ipv6 {
		b.domain, b.level, b.namesFile = unix.AF_INET6, unix.SOL_IPV6, "/proc/self/net/ip6_tables_names"
	}
	return b
}

func (*legacyBackend) close() {}

func (b *legacyBackend) proxies() []port.Proxy {
	if b.tables == nil {
		return nil
	}
	return []port.Proxy{b.proxy}
}

func (b *legacyBackend) refresh() bool {
	const what = "iptables-legacy"
	// Asking for a table that is not in use would create it.
	if inUse, err := b.inUse(); !inUse {
		b.info = legacyInfo{}
		return b.set(what, nil, err)
	}
	// Any socket will do, and this one is never bound.
	fd, err := unix.Socket(b.domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return b.set(what, nil, err)
	}
	defer unix.Close(fd)
	for attempt := 0; ; attempt++ {
		var info legacyInfo
		copy(info.name[:], iptablesTable)
		if err := getsockopt(fd, b.level, getInfo, unsafe.Pointer(&info), unsafe.Sizeof(info)); err != nil {
			return b.set(what, nil, err)
		}
		if err := checkSize(info.size); err != nil {
			b.info = legacyInfo{}
			return b.set(what, nil, err)
		}
		start, budget := time.Now(), &b.resizeBudget
		b.needsRead = b.needsRead || info != b.info
		if !b.needsRead && b.err == nil {
			budget = &b.pollBudget
		}
		if budget.Wait(start) > 0 {
			return false
		}
		forwards, proxy, err := b.read(fd, info)
		if replaced := errors.Is(err, unix.EAGAIN); replaced && attempt < 3 {
			continue
		}
		b.info, b.needsRead, b.proxy = info, false, proxy
		b.resizeBudget.Spend(start, time.Now())
		b.pollBudget.Spend(start, time.Now())
		return b.set(what, []tableForwards{{natPriority, forwards}}, err)
	}
}

// checkSize refuses a table that would not fit in memory. The limit is half of GOMEMLIMIT, or 64 MiB if that
// is not set.
func checkSize(size uint32) error {
	const mebibyte = 1 << 20
	maxSize := int64(64 * mebibyte)
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		maxSize = limit / 2
	}
	if int64(size) <= maxSize {
		return nil
	}
	// The message omits the actual size, so that it does not change with every Service.
	return fmt.Errorf("the nat table is over the limit of %d MiB, and the kernel gives it only as a whole; "+
		"the limit is half of GOMEMLIMIT, which the chart derives from agent.resources.limits.memory", maxSize/mebibyte)
}

func (b *legacyBackend) inUse() (bool, error) {
	fd, err := unix.Open(b.namesFile, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	names := [128]byte{'\n'}
	_, err = unix.Read(fd, names[1:])
	return bytes.Contains(names[:], []byte("\n"+iptablesTable+"\n")), err
}

func (b *legacyBackend) read(fd int, info legacyInfo) ([]port.Forward, port.Proxy, error) {
	// The table can be tens of megabytes. It is mapped outside Go's heap, so that it is freed at once.
	buffer, err := unix.Mmap(-1, 0, entriesOffset+int(info.size),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, port.Proxy{}, err
	}
	defer func() { _ = unix.Munmap(buffer) }()
	// Page faults are most of the cost. If madvise fails, the read is only slower.
	_ = unix.Madvise(buffer, unix.MADV_HUGEPAGE)
	_ = unix.Madvise(buffer, unix.MADV_POPULATE_WRITE)
	copy(buffer, info.name[:])
	binary.NativeEndian.PutUint32(buffer[len(info.name):], info.size)
	if err := getsockopt(fd, b.level, getEntries, unsafe.Pointer(&buffer[0]), uintptr(len(buffer))); err != nil {
		return nil, port.Proxy{}, err
	}
	const hook = unix.NF_INET_PRE_ROUTING
	return decodeLegacy(b.family, buffer[entriesOffset:], info.starts[hook], info.ends[hook])
}

// getsockopt is for options that take input, for which x/sys has no call.
func getsockopt(fd, level, name int, value unsafe.Pointer, size uintptr) error {
	length := uint32(size)
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), uintptr(name), uintptr(value),
		uintptr(unsafe.Pointer(&length)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}
