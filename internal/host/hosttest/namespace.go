//go:build linux

package hosttest

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// Namespace is a network namespace, named by a process in it.
type Namespace int

// Do runs work in the namespace. The sockets and commands that it makes stay there.
func (n Namespace) Do(t *testing.T, work func()) {
	t.Helper()
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	Must(t, err)
	defer home.Close()
	there, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", n))
	Must(t, err)
	defer there.Close()
	Must(t, unix.Setns(int(there.Fd()), unix.CLONE_NEWNET))
	defer func() {
		Must(t, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
		runtime.UnlockOSThread()
	}()
	work()
}
