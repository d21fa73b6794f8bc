//go:build linux

package owner

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// descriptor is one file descriptor of one process.
type descriptor struct {
	pid, number int32
}

func (d descriptor) holds(inode uint32) bool { return d.socket() == inode }

// socket is the inode of the descriptor's socket, or zero.
func (d descriptor) socket() uint32 {
	inode, _ := socketInode(unix.AT_FDCWD, procPath(d.pid, "fd/"+strconv.Itoa(int(d.number))))
	return inode
}

// socketInode is the inode of the socket that a link in /proc/PID/fd stands for, or zero.
func socketInode(dir int, name string) (uint32, error) {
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

// fdRange is the part of a process's descriptors that a search covers.
type fdRange uint8

const (
	// firstFDs is the first few dozen. Servers open their listeners early, and systemd passes
	// them from descriptor 3, so this finds most at a small part of the cost.
	firstFDs fdRange = iota
	// lastFDs is the last few dozen, where a listener that was opened late tends to be.
	lastFDs
	// remainingFDs is all descriptors after firstFDs.
	remainingFDs
)

// fdBatchSize is how many entries of /proc/PID/fd are listed at a time. Descriptor n is at offset n+2.
const fdBatchSize = 32

// eachSocket visits the sockets of a process until visit returns false.
func eachSocket(pid int32, fds fdRange, visit func(inode uint32, at descriptor) bool) error {
	dir, err := unix.Open(procPath(pid, "fd"), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	switch fds {
	case lastFDs:
		// From Linux 6.2 the size is the number of descriptors.
		var info unix.Stat_t
		if err := unix.Fstat(dir, &info); err != nil || info.Size <= fdBatchSize-2 {
			return err
		}
		_, err = unix.Seek(dir, info.Size-fdBatchSize+2, io.SeekStart)
	case remainingFDs:
		_, err = unix.Seek(dir, fdBatchSize, io.SeekStart)
	}
	if err != nil {
		return err
	}
	const entrySize = 24
	var buffer [(fdBatchSize+1)*entrySize - 1]byte // as much room as still holds only one batch
	var names []string
	for {
		n, err := unix.Getdents(dir, buffer[:])
		if n <= 0 {
			return err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names[:0])
		for _, name := range names {
			inode, err := socketInode(dir, name)
			if errors.Is(err, os.ErrPermission) {
				return err
			}
			if inode == 0 {
				continue
			}
			if number, _ := strconv.ParseInt(name, 10, 32); !visit(inode, descriptor{pid, int32(number)}) {
				return nil
			}
		}
		switch fds {
		case lastFDs:
			return nil
		case firstFDs:
			// A signal can cut a batch short.
			if offset, err := unix.Seek(dir, 0, io.SeekCurrent); err != nil || offset >= fdBatchSize {
				return err
			}
		}
	}
}

// scanResult has the descriptor of each socket that a scan found, by inode.
type scanResult struct {
	descriptors map[uint32]descriptor
	// denied says that a process could not be inspected.
	denied bool
}

// scanProcesses records the first descriptor of each wanted socket in some processes, and stops once it has
// all.
func (r *scanResult) scanProcesses(wanted socketsByInode, pids []int32, fds fdRange) {
	if r.descriptors == nil {
		r.descriptors = map[uint32]descriptor{}
	}
	for _, pid := range pids {
		if len(r.descriptors) == len(wanted) {
			return
		}
		err := eachSocket(pid, fds, func(inode uint32, at descriptor) bool {
			if _, isWanted := wanted[inode]; isWanted && r.descriptors[inode].pid == 0 {
				r.descriptors[inode] = at
			}
			return len(r.descriptors) < len(wanted)
		})
		r.denied = r.denied || errors.Is(err, os.ErrPermission)
	}
}
