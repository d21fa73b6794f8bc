//go:build linux

package owner

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/port"
)

func procPath(pid int32, name string) string { return "/proc/" + strconv.Itoa(int(pid)) + "/" + name }

// readFile returns what it can of a kernel file, since a process may end at any moment. It takes
// half the system calls of os.ReadFile, which tries to poll the file.
func readFile(path string) string {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var content strings.Builder
	var buffer [4096]byte
	for {
		n, _ := unix.Read(fd, buffer[:])
		if n <= 0 {
			return content.String()
		}
		content.Write(buffer[:n])
	}
}

func allProcesses() []int32 {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	return parsePIDs(names)
}

// childrenOf fails on a kernel without CONFIG_PROC_CHILDREN.
func childrenOf(pid int32) (children []int32, listed bool) {
	lists, _ := filepath.Glob(procPath(pid, "task/*/children"))
	var names []string
	for _, list := range lists {
		names = append(names, strings.Fields(readFile(list))...)
	}
	return parsePIDs(names), len(lists) > 0
}

// exists is the cheapest question about a pid. It needs no privilege and sends no signal.
func exists(pid int32) bool {
	_, err := unix.Getpgid(int(pid))
	return !errors.Is(err, unix.ESRCH)
}

// status is part of /proc/PID/stat.
type status struct {
	name    string
	parent  int32
	started uint64
}

// statusOf fails for a process that has ended.
func statusOf(pid int32) (status, bool) { return parseStatus(readFile(procPath(pid, "stat"))) }

func parseStatus(content string) (status, bool) {
	// The name can hold any byte, parentheses included.
	from, to := strings.IndexByte(content, '('), strings.LastIndexByte(content, ')')
	if from < 0 || to < from {
		return status{}, false
	}
	const state, parent, threads, started = 0, 1, 17, 19
	fields := strings.Fields(content[to+1:])
	if len(fields) <= started || fields[state] == "Z" && fields[threads] == "1" {
		return status{}, false
	}
	ppid, _ := strconv.ParseInt(fields[parent], 10, 32)
	ticks, _ := strconv.ParseUint(fields[started], 10, 64)
	return status{name: strings.Clone(content[from+1 : to]), parent: int32(ppid), started: ticks}, true
}

// proxyTarget takes the container's address, and nothing else, from docker-proxy's command line.
func proxyTarget(commandLine string) netip.AddrPort {
	var addr netip.Addr
	var number uint16
	arguments := strings.Split(commandLine, "\x00")
	for i := 1; i < len(arguments); i++ {
		switch arguments[i-1] {
		case "-container-ip":
			addr, _ = netip.ParseAddr(arguments[i])
		case "-container-port":
			number, _ = port.ParseNumber(arguments[i])
		}
	}
	if !addr.IsValid() || number == 0 {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr.Unmap().WithZone(""), number)
}

// descriptor is the place where a process holds a socket.
type descriptor struct {
	pid    int32
	number string
}

func (d descriptor) holds(inode uint32) bool {
	found, _ := socketAt(unix.AT_FDCWD, procPath(d.pid, "fd/"+d.number))
	return found == inode
}

// socketAt is the inode of the socket that a link in /proc/PID/fd stands for, or zero.
func socketAt(dir int, name string) (uint32, error) {
	var buffer [32]byte
	n, err := unix.Readlinkat(dir, name, buffer[:])
	if err != nil {
		return 0, err
	}
	digits, isSocket := bytes.CutPrefix(buffer[:n], []byte("socket:["))
	if !isSocket {
		return 0, nil
	}
	inode, err := strconv.ParseUint(string(bytes.TrimSuffix(digits, []byte("]"))), 10, 32)
	return uint32(inode), err
}

// extent is the part of a process's descriptors that a search covers.
type extent uint8

const (
	// earliest is the first few dozen. Servers open their listeners early, and systemd passes
	// them from descriptor 3, so this finds most at a small part of the cost.
	earliest extent = iota
	// latest is the last few dozen, where a listener that was opened late tends to be.
	latest
	everything
)

// batch is how many descriptors are listed at a time. Listing one costs the kernel as much as reading it.
const batch = 32

// eachSocket visits the sockets of a process until visit returns false.
func eachSocket(pid int32, reach extent, visit func(inode uint32, at descriptor) bool) error {
	dir, err := unix.Open(procPath(pid, "fd"), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if reach == latest {
		// From Linux 6.2 the size is the number of descriptors. Descriptor n is at offset n+2.
		var info unix.Stat_t
		if err := unix.Fstat(dir, &info); err != nil || info.Size <= batch-2 {
			return err
		}
		if _, err := unix.Seek(dir, info.Size-batch+2, io.SeekStart); err != nil {
			return err
		}
	}
	const entrySize = 24
	var buffer [batch * entrySize]byte
	var names []string
	for {
		n, err := unix.Getdents(dir, buffer[:])
		if n <= 0 {
			return err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names[:0])
		for _, name := range names {
			inode, err := socketAt(dir, name)
			if errors.Is(err, os.ErrPermission) {
				return err
			}
			if inode != 0 && !visit(inode, descriptor{pid, name}) {
				return nil
			}
		}
		if reach != everything {
			return nil
		}
	}
}

func isRoot() bool { return os.Geteuid() == 0 }
