//go:build linux

// Package bindtrace records failed binds, with eBPF hooks on cgroups. The hooks never deny a bind, and run on
// no other system call.
package bindtrace

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/time/rate"

	"github.com/portdrift/portdrift/internal/host/owner"
	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/model/port"
)

// Node is what a Tracer needs to know of its node.
type Node interface {
	OfTask(owner.Task) owner.Process
	LinkName(index uint32) string
	// Holders lists the sockets on some ports, in every state.
	Holders(port.Ranges) []port.Socket
}

const (
	// bindDelay is how long a bind may take before it is checked for failure.
	bindDelay = 2 * time.Millisecond
	// listenDelay is the time to a second wakeup. A scan sees a TCP socket only after its listen(), which no
	// hook reports.
	listenDelay = 100 * time.Millisecond
	// queueSize is how many bind calls can wait while a probe runs.
	queueSize = 512
	// lossWarningTTL is how long Failures goes on reporting that events were lost.
	lossWarningTTL = time.Minute
)

// Tracer records the failed binds in the caller's network namespace. It is safe for concurrent use.
type Tracer struct {
	hooks   *hooks
	node    Node
	stop    context.CancelFunc
	running sync.WaitGroup
	// activity is signalled when a bind has succeeded or failed. wake repeats it at a limited rate.
	activity, wake chan struct{}
	overflowed     atomic.Uint64

	mutex    sync.Mutex
	failures failureTable
	changed  bool
	lost     uint64
	lostAt   time.Time
	lossy    bool
	gap      string
}

// Start watches all the v2 cgroups beneath a root, given by its directory, and not the root itself.
func Start(root string, node Node) (*Tracer, error) {
	attached, err := attach(root)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	t := &Tracer{
		hooks: attached, node: node, stop: stop, activity: make(chan struct{}, 1), wake: make(chan struct{}, 1),
		failures: failureTable{byKey: map[failureKey]*failure{}},
	}
	queue := make(chan bindCall, queueSize)
	t.running.Go(func() { t.readEvents(ctx, queue) })
	t.running.Go(func() { t.classify(ctx, queue) })
	t.running.Go(func() { t.sendWakeups(ctx) })
	return t, nil
}

// Close detaches the hooks.
func (t *Tracer) Close() {
	t.stop()
	t.hooks.detach()
	t.running.Wait()
	t.hooks.close()
}

// Wake fires after binds have succeeded or failed, a few times a second at most.
func (t *Tracer) Wake() <-chan struct{} { return t.wake }

// Refresh expires old failures, and reports whether Failures or Gap may have changed since the last call.
func (t *Tracer) Refresh() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	now := time.Now()
	if lost := t.hooks.dropped() + t.overflowed.Load(); lost != t.lost {
		t.lost, t.lostAt = lost, now
	}
	lossy := now.Sub(t.lostAt) < lossWarningTTL || now.Sub(t.failures.evictedAt) < lossWarningTTL
	gap := t.hooks.cgroups.gap()
	changed := t.failures.expire(now) || t.changed || lossy != t.lossy || gap != t.gap
	t.changed, t.lossy, t.gap = false, lossy, gap
	return changed
}

// Failures lists the current failed binds. lossy is true if some were recently dropped because there were too
// many.
func (t *Tracer) Failures() (failures []port.FailedBind, lossy bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.failures.list(), t.lossy
}

// Gap says which cgroups had no hooks at the last Refresh, and why. It is empty if all had them.
func (t *Tracer) Gap() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.gap
}

// Total counts the failed binds since the start.
func (t *Tracer) Total() uint64 {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.failures.total
}

// readEvents finds the owner of each event at once, because a container that fails to bind exits within
// milliseconds.
func (t *Tracer) readEvents(ctx context.Context, queue chan<- bindCall) {
	defer close(queue)
	var raw ringbuf.Record
	var last bindCall
	// This bounds the CPU use when many cgroups bind at a high rate. The ring buffer drops what does not fit.
	limiter := rate.NewLimiter(1000, queueSize)
	for limiter.Wait(ctx) == nil && t.hooks.events.ReadInto(&raw) == nil {
		var next bindCall
		if _, err := binary.Decode(raw.RawSample, binary.NativeEndian, &next.event); err != nil {
			t.overflowed.Add(1)
			continue
		}
		next.bind = next.event.bind(t.node.LinkName(next.Link))
		if next.task() == last.task() && inSequence(last, next) {
			next.process = last.process
		} else {
			next.process = t.node.OfTask(next.task())
			last = next
		}
		select {
		case queue <- next:
		default:
			t.overflowed.Add(1)
		}
	}
}

// classify decides which attempts failed, and finds what was in their way.
func (t *Tracer) classify(ctx context.Context, queue <-chan bindCall) {
	probes := pace.Budget{Burst: time.Second, OneIn: 50, MaxWait: 5 * time.Second}
	for first := range queue {
		if !sleep(ctx, bindDelay) {
			return
		}
		batch := []bindCall{first}
		for range len(queue) {
			batch = append(batch, <-queue)
		}
		if slices.ContainsFunc(batch, func(call bindCall) bool { return call.Succeeded != 0 }) {
			signal(t.activity)
		}
		var ports port.Ranges
		for _, call := range batch {
			if call.Succeeded == 0 && t.hooks.stillPending(call.event) {
				ports = append(ports, port.One(call.Port))
			}
		}
		var sockets []port.Socket
		if len(ports) > 0 {
			if !sleep(ctx, probes.Wait(time.Now())) {
				return
			}
			start := time.Now()
			sockets = t.node.Holders(ports)
			probes.Spend(start, time.Now())
		}
		if t.recordBatch(batch, sockets) {
			signal(t.activity)
		}
	}
}

// recordBatch adds a batch to the failure table, and reports whether Failures may have changed.
func (t *Tracer) recordBatch(batch []bindCall, sockets []port.Socket) (changed bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	now := time.Now()
	for _, call := range batch {
		if call.Succeeded != 0 {
			t.failures.addSuccess(call, now)
		} else if t.hooks.stillPending(call.event) {
			for i := range sockets {
				if call.bind.Against(&sockets[i]) != port.Apart {
					call.holders = append(call.holders, sockets[i])
				}
			}
			t.failures.addFailure(call, now)
		}
	}
	changed = len(t.failures.byKey) > 0
	t.changed = t.changed || changed
	return changed
}

// sendWakeups passes activity on to Wake at a limited rate, and once more after listenDelay.
func (t *Tracer) sendWakeups(ctx context.Context) {
	limiter := rate.NewLimiter(8, 16)
	var secondWake <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.activity:
			if limiter.Wait(ctx) != nil {
				return
			}
			secondWake = time.After(listenDelay)
		case <-secondWake:
		}
		signal(t.wake)
	}
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func sleep(ctx context.Context, duration time.Duration) (slept bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
