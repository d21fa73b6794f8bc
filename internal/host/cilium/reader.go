//go:build linux

// Package cilium reads the hostPorts that Cilium serves in eBPF, from the maps that it pins.
// It opens them read-only.
package cilium

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/model/port"
)

// Reader keeps Cilium's hostPorts current. It holds no map or folder between reads, so it keeps neither a
// replaced map nor a mount alive. It is not safe for concurrent use.
type Reader struct {
	roots []string
	// A map gives no notice of a change, so each read walks all its Services. The usual budget keeps the
	// entries fresh enough for a question, and the ceiling bounds the CPU where the maps are huge.
	usual, ceiling pace.Budget

	forwards []port.Forward
	err      error
}

// NewReader returns a Reader that has read nothing yet. root is where the node's bpffs is mounted. Empty means
// /sys/fs/bpf, as this process sees it or else as process 1 does.
func NewReader(root string) *Reader {
	// Through process 1 a pod needs no volume, which would miss a later mount or, with propagation, keep
	// the pod from starting on a node whose mounts are not shared.
	roots := []string{"/sys/fs/bpf", "/proc/1/root/sys/fs/bpf"}
	if root != "" {
		roots = []string{root}
	}
	return &Reader{
		roots:   roots,
		usual:   pace.Budget{Burst: 20 * time.Millisecond, OneIn: 1000, MaxWait: 3 * time.Second},
		ceiling: pace.Budget{Burst: 100 * time.Millisecond, OneIn: 100, MaxWait: 30 * time.Second},
	}
}

// Refresh rereads the maps if the budget allows, and reports whether the result has changed.
func (r *Reader) Refresh() (changed bool) {
	start := time.Now()
	if r.usual.Wait(start) > 0 || r.ceiling.Wait(start) > 0 {
		return false
	}
	forwards, err := read(r.roots)
	end := time.Now()
	r.usual.Spend(start, end)
	r.ceiling.Spend(start, end)

	err = asGap(err)
	changed = !slices.Equal(forwards, r.forwards) || fmt.Sprint(err) != fmt.Sprint(r.err)
	r.forwards, r.err = forwards, err
	return changed
}

// Forwards lists the hostPorts in the order in which Cilium looks them up. One that has no backend, and whose
// traffic Cilium so refuses, has the zero Target. With an error it still lists a family that could be read.
func (r *Reader) Forwards() ([]port.Forward, error) { return r.forwards, r.err }

func read(roots []string) (forwards []port.Forward, failure error) {
	pins, err := findPins(roots)
	if err != nil {
		return nil, err
	}
	for _, f := range families {
		// Cilium makes no maps for a family that is turned off.
		if pins.has(f) {
			entries, err := readEntries(pins, f)
			forwards = append(forwards, toForwards(entries, f.services.pin())...)
			failure = cmp.Or(failure, err)
		}
	}
	return forwards, failure
}

func asGap(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, os.ErrPermission) {
		err = errors.New("that needs root, with CAP_BPF, and in a pod CAP_SYS_PTRACE")
	}
	return fmt.Errorf("the maps in which Cilium keeps hostPorts were not read: %w", err)
}
