//go:build linux

package witness

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

//go:generate bpf/compile bpf/hooks.o

//go:embed bpf/hooks.o
var object []byte

// hooks is the attached programs. They are held by links alone, and so go when this process does.
type hooks struct {
	collection *ebpf.Collection
	events     *ringbuf.Reader
	closers    []io.Closer
}

func attach(cgroup string) (*hooks, error) {
	h := &hooks{}
	err := h.load(cgroup)
	if err == nil {
		return h, nil
	}
	h.detach()
	h.close()
	var rejected *ebpf.VerifierError
	if errors.Is(err, os.ErrPermission) && !errors.As(err, &rejected) {
		return nil, errors.New("they need root, with CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN")
	}
	return nil, err
}

func (h *hooks) load(cgroup string) error {
	cookie, err := namespaceCookie()
	if err != nil {
		return err
	}
	// The object has no relocations against the kernel's types, so those are never loaded.
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return err
	}
	if err := spec.Variables["netns_cookie"].Set(cookie); err != nil {
		return err
	}
	if h.collection, err = ebpf.NewCollection(spec); err != nil {
		return err
	}
	if h.events, err = ringbuf.NewReader(h.collection.Maps["events"]); err != nil {
		return err
	}
	h.closers = append(h.closers, h.events)
	dir, err := os.Open(cgroup)
	if err != nil {
		return err
	}
	defer dir.Close()
	// While an attempt is seen and its success is not, every bind looks like a failure.
	for _, name := range []string{"post_bind4", "post_bind6", "bind4", "bind6"} {
		// link.AttachCgroup would fall back to an attachment that outlives the process.
		attached, err := link.AttachRawLink(link.RawLinkOptions{
			Target: int(dir.Fd()), Program: h.collection.Programs[name], Attach: spec.Programs[name].AttachType,
		})
		if err != nil {
			return fmt.Errorf("attaching %s to %s: %w", name, cgroup, err)
		}
		h.closers = append(h.closers, attached)
	}
	return nil
}

func namespaceCookie() (uint64, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	cookie, err := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	if err != nil {
		return 0, fmt.Errorf("they need Linux 5.14 or later: SO_NETNS_COOKIE: %w", err)
	}
	return cookie, nil
}

// detach removes the programs and ends the stream of events.
func (h *hooks) detach() {
	for _, closer := range slices.Backward(h.closers) {
		closer.Close()
	}
}

func (h *hooks) close() {
	if h.collection != nil {
		h.collection.Close()
	}
}

// unanswered reports whether an attempt is its socket's last, and has not succeeded. The kernel is
// asked, because the event of a success can be dropped.
func (h *hooks) unanswered(attempt event) bool {
	var last event
	return h.collection.Maps["pending"].Lookup(&attempt.Socket, &last) == nil && last.Time == attempt.Time
}

func (h *hooks) dropped() (count uint64) {
	_ = h.collection.Maps["dropped"].Lookup(new(uint32), &count) // an array always has its element
	return count
}
