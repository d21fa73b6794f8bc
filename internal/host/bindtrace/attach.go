//go:build linux

package bindtrace

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/text"
)

const (
	// rootCheckInterval is how often the root cgroup is checked for an exclusive program, which the hooks must
	// not override.
	rootCheckInterval = 2 * time.Second
	// retryInterval is how soon a cgroup that refused the hooks is tried again.
	retryInterval = 30 * time.Second
	// maxChildren bounds the descriptors that the links take. A systemd machine has about ten.
	maxChildren = 256
)

// attacher keeps the programs on every child of the root cgroup, and never on the root: Cilium
// before 1.20 detaches the bind programs that it finds there, and fails to start if a link holds one.
type attacher struct {
	root     *os.File
	programs map[string]*ebpf.Program
	// changes is an inotify descriptor, which is readable once a child cgroup is created or removed.
	changes *os.File
	done    chan struct{}
	// attached is keyed by cgroup id, because a new cgroup can reuse the name of a removed one.
	attached  map[uint64]links
	gapReason atomic.Pointer[string]
}

func startAttacher(root string, programs map[string]*ebpf.Program) (*attacher, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("watching for new cgroups: %w (see the sysctl fs.inotify.max_user_instances)", err)
	}
	a := &attacher{
		programs: programs, changes: os.NewFile(uintptr(fd), "inotify"), done: make(chan struct{}),
		attached: map[uint64]links{},
	}
	_, err = unix.InotifyAddWatch(fd, root, unix.IN_CREATE|unix.IN_DELETE|unix.IN_ONLYDIR)
	if err == nil {
		a.root, err = os.Open(root)
	}
	if err != nil {
		a.changes.Close()
		return nil, fmt.Errorf("watching %s for new cgroups: %w", root, err)
	}
	rootErr := checkNoExclusiveProgram(a.root)
	a.update(rootErr)
	go a.watch(rootErr != nil)
	return a, nil
}

// gap says which cgroups have no hooks, and why. It is empty if all have them.
func (a *attacher) gap() string { return *a.gapReason.Load() }

// stop detaches the programs.
func (a *attacher) stop() {
	a.changes.Close()
	<-a.done
	a.detachExcept(nil)
	a.root.Close()
}

func (a *attacher) watch(hadRootErr bool) {
	defer close(a.done)
	events, updated := make([]byte, 4096), time.Now()
	for {
		_ = a.changes.SetReadDeadline(time.Now().Add(rootCheckInterval)) // If the file is closed, Read says so.
		n, err := a.changes.Read(events)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		rootErr := checkNoExclusiveProgram(a.root)
		if n > 0 || hadRootErr != (rootErr != nil) || a.gap() != "" && time.Since(updated) >= retryInterval {
			a.update(rootErr)
			hadRootErr, updated = rootErr != nil, time.Now()
		}
	}
}

// update attaches to the children that lack the hooks. If the check of the root failed with rootErr, it
// detaches from all of them.
func (a *attacher) update(rootErr error) {
	var children map[uint64]string
	err := rootErr
	if err == nil {
		children, err = a.children()
	}
	a.detachExcept(children)
	var refused []string
	// The oldest cgroups come first, so that system.slice and the pods are within maxChildren.
	for _, id := range slices.Sorted(maps.Keys(children)) {
		if failure := a.attachTo(id, children[id]); failure != nil && !errors.Is(failure, os.ErrNotExist) {
			refused = append(refused, "/"+children[id])
			err = failure
		}
	}
	switch {
	case err == nil:
		a.gapReason.Store(new(""))
	case len(refused) == 0:
		a.gapReason.Store(new("the bind hooks are on no cgroup: on the root, " + err.Error()))
	default:
		a.gapReason.Store(new(fmt.Sprintf("the bind hooks are not on the cgroup %s: %v", text.List(refused, 3), err)))
	}
}

// children gives the name of each child of the root, by its id.
func (a *attacher) children() (map[uint64]string, error) {
	entries, err := os.ReadDir(a.root.Name())
	children := map[uint64]string{}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if info, err := entry.Info(); err == nil {
			children[info.Sys().(*syscall.Stat_t).Ino] = entry.Name()
		}
	}
	return children, err
}

func (a *attacher) attachTo(id uint64, name string) error {
	if a.attached[id] != nil {
		return nil
	}
	if len(a.attached) == maxChildren {
		return fmt.Errorf("the root cgroup has more than %d children", maxChildren)
	}
	made, err := linkAll(filepath.Join(a.root.Name(), name), a.programs)
	if err == nil {
		a.attached[id] = made
	}
	return err
}

func (a *attacher) detachExcept(children map[uint64]string) {
	for id, attached := range a.attached {
		if _, kept := children[id]; !kept {
			attached.close()
			delete(a.attached, id)
		}
	}
}
