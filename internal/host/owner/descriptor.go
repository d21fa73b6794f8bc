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
	// rest is all after the earliest.
	rest
)

// batch is how many entries of /proc/PID/fd are listed at a time. Descriptor n is at offset n+2.
const batch = 32

// eachSocket visits the sockets of a process until visit returns false.
func eachSocket(pid int32, reach extent, visit func(inode uint32, at descriptor) bool) error {
	dir, err := unix.Open(procPath(pid, "fd"), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	switch reach {
	case latest:
		// From Linux 6.2 the size is the number of descriptors.
		var info unix.Stat_t
		if err := unix.Fstat(dir, &info); err != nil || info.Size <= batch-2 {
			return err
		}
		_, err = unix.Seek(dir, info.Size-batch+2, io.SeekStart)
	case rest:
		_, err = unix.Seek(dir, batch, io.SeekStart)
	}
	if err != nil {
		return err
	}
	const entrySize = 24
	var buffer [(batch+1)*entrySize - 1]byte // as much room as still holds only one batch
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
		switch reach {
		case latest:
			return nil
		case earliest:
			// A signal can cut a batch short.
			if offset, err := unix.Seek(dir, 0, io.SeekCurrent); err != nil || offset >= batch {
				return err
			}
		}
	}
}

// finds is where some sockets are held.
type finds struct {
	at map[uint32]descriptor
	// denied says that a process could not be inspected.
	denied bool
}

// locate adds the first descriptor of each wanted socket among some processes, and stops once it has them all.
func (f *finds) locate(sought wanted, pids []int32, reach extent) {
	if f.at == nil {
		f.at = map[uint32]descriptor{}
	}
	for _, pid := range pids {
		if len(f.at) == len(sought) {
			return
		}
		err := eachSocket(pid, reach, func(inode uint32, at descriptor) bool {
			if _, isSought := sought[inode]; isSought && f.at[inode].pid == 0 {
				f.at[inode] = at
			}
			return len(f.at) < len(sought)
		})
		f.denied = f.denied || errors.Is(err, os.ErrPermission)
	}
}
