//go:build linux

package podnet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const ownNamespace = "/proc/thread-self/ns/net"

var (
	errGone        = errors.New("the pod's processes ended while its network namespace was read")
	errCannotEnter = errors.New("cannot enter the network namespace")
)

// namespace is a network namespace. It holds no descriptor, which would keep a deleted pod's devices alive.
type namespace struct {
	// name is the target of a process's ns/net, such as "net:[4026531840]".
	name string
	// processes are folders in /proc.
	processes []string
	// id is the node's number for it. It is set once the namespace is known to be the peer of one of the node's links.
	id namespaceID
}

// throughProcess calls read with one process after another, until one is still in the namespace afterwards. What was
// read through any other may be cut short, or belong to a new process with the same pid.
func (ns *namespace) throughProcess(read func(process string) error) error {
	for _, process := range ns.processes {
		err := read(process)
		if name, _ := os.Readlink(process + "/ns/net"); name == ns.name {
			return err
		}
	}
	return errGone
}

func (ns *namespace) open() (*os.File, error) {
	for _, process := range ns.processes {
		file, err := os.Open(process + "/ns/net")
		if ended(err) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err != nil {
			return nil, err
		}
		var stat unix.Stat_t
		if unix.Fstat(int(file.Fd()), &stat) == nil && ns.name == fmt.Sprintf("net:[%d]", stat.Ino) {
			return file, nil
		}
		file.Close()
	}
	return nil, errGone
}

func ended(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) }

// enter runs work on a thread inside the namespace.
func (ns *namespace) enter(work func()) error {
	target, err := ns.open()
	if err != nil {
		return err
	}
	defer target.Close()
	onSpareThread(func() {
		var home *os.File
		if home, err = os.Open(ownNamespace); err != nil {
			return
		}
		defer home.Close()
		if unix.Setns(int(target.Fd()), unix.CLONE_NEWNET) != nil {
			err = errCannotEnter
			return
		}
		work()
		// The thread outlives this call for a moment, and would hold the namespace until then.
		_ = unix.Setns(int(home.Fd()), unix.CLONE_NEWNET)
	})
	return err
}

// onSpareThread runs work on a thread that ends afterwards. That is never the main thread, which cannot end and
// whose namespace /proc/net shows to the whole process.
func onSpareThread(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			work()
			return
		}
		// While this goroutine holds the main thread, the next cannot get it.
		defer runtime.UnlockOSThread()
		onSpareThread(work)
	}()
	<-done
}
