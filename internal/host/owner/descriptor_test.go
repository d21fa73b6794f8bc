//go:build linux

package owner

import (
	"maps"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/testenv"
)

func TestFDRanges(t *testing.T) {
	var inodes []uint32
	for range 5 * fdBatchSize {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		var info unix.Stat_t
		if err != nil || unix.Fstat(fd, &info) != nil {
			t.Fatal("making a socket:", err)
		}
		defer unix.Close(fd)
		inodes = append(inodes, uint32(info.Ino))
	}
	if info, err := os.Stat("/proc/self/fd"); err != nil || info.Size() == 0 {
		testenv.Skip(t, "needs a kernel that counts descriptors")
	}
	all := map[uint32]bool{}
	for fds, want := range map[fdRange][3]bool{
		firstFDs:     {true, false, false},
		lastFDs:      {false, false, true},
		remainingFDs: {false, true, true},
	} {
		seen := map[uint32]bool{}
		err := eachSocket(int32(os.Getpid()), fds, func(inode uint32, _ descriptor) bool {
			seen[inode] = true
			return true
		})
		maps.Copy(all, seen)
		got := [3]bool{seen[inodes[0]], seen[inodes[len(inodes)/2]], seen[inodes[len(inodes)-1]]}
		if got != want || err != nil {
			t.Errorf("range %d has the first, middle and last socket: %v, error %v", fds, got, err)
		}
	}
	if missed := slices.IndexFunc(inodes, func(inode uint32) bool { return !all[inode] }); missed >= 0 {
		t.Errorf("no range has socket %d", missed)
	}
}
