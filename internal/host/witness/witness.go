//go:build linux

// Package witness sees binds fail, through eBPF hooks on cgroups. The hooks never deny a bind, and
// run on no other system call.
package witness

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

// Node is what a Witness needs to know of its node.
type Node interface {
	OfTask(owner.Task) owner.Process
	LinkName(index uint32) string
	// Holders lists the sockets on some ports, in every state.
	Holders(port.Ranges) []port.Socket
}

const (
	// settle is the time that a bind gets to finish before it is suspected.
	settle = 2 * time.Millisecond
	// listenWithin is the time to a second wake. A scan sees a TCP socket only after its listen(),
	// which no hook reports.
	listenWithin = 100 * time.Millisecond
	// queueSize is the sightings that can wait while a probe runs.
	queueSize = 512
	// lossMemory is how long a storm is mentioned after its end.
	lossMemory = time.Minute
)

// Witness records the failed binds in the caller's network namespace. It is safe for concurrent use.
type Witness struct {
	hooks   *hooks
	node    Node
	stop    context.CancelFunc
	running sync.WaitGroup
	// stirred is signalled for each verdict, and wake at a limited rate.
	stirred, wake chan struct{}
	overflowed    atomic.Uint64

	mutex   sync.Mutex
	journal journal
	changed bool
	lost    uint64
	lostAt  time.Time
	lossy   bool
	gap     string
}

// Start watches all the v2 cgroups beneath a root, given by its directory, and not the root itself.
func Start(root string, node Node) (*Witness, error) {
	attached, err := attach(root)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &Witness{
		hooks: attached, node: node, stop: stop, stirred: make(chan struct{}, 1), wake: make(chan struct{}, 1),
		journal: journal{records: map[identity]*record{}},
	}
	queue := make(chan sighting, queueSize)
	w.running.Go(func() { w.receive(ctx, queue) })
	w.running.Go(func() { w.judge(ctx, queue) })
	w.running.Go(func() { w.relay(ctx) })
	return w, nil
}

// Close detaches the hooks.
func (w *Witness) Close() {
	w.stop()
	w.hooks.detach()
	w.running.Wait()
	w.hooks.close()
}

// Wake fires after binds have succeeded or failed, a few times a second at most.
func (w *Witness) Wake() <-chan struct{} { return w.wake }

// Refresh reports whether Failures or Gap may answer otherwise than at the last Refresh.
func (w *Witness) Refresh() bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	now := time.Now()
	if lost := w.hooks.dropped() + w.overflowed.Load(); lost != w.lost {
		w.lost, w.lostAt = lost, now
	}
	lossy := now.Sub(w.lostAt) < lossMemory || now.Sub(w.journal.evicted) < lossMemory
	gap := w.hooks.cgroups.gap()
	changed := w.journal.expire(now) || w.changed || lossy != w.lossy || gap != w.gap
	w.changed, w.lossy, w.gap = false, lossy, gap
	return changed
}

// Failures lists the failed binds that stand, and says whether a storm has lately hidden some.
func (w *Witness) Failures() (failures []port.FailedBind, lossy bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.journal.list(), w.lossy
}

// Gap says which cgroups had no hooks at the last Refresh, and why. It is empty if all had them.
func (w *Witness) Gap() string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.gap
}

// Total counts the failed binds since the start.
func (w *Witness) Total() uint64 {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.journal.total
}

// receive names the owner of each event at once: a container that fails to bind is gone in milliseconds.
func (w *Witness) receive(ctx context.Context, queue chan<- sighting) {
	defer close(queue)
	var raw ringbuf.Record
	var last sighting
	// This bounds the cost of storms in many cgroups at once. The ring drops what does not fit.
	limiter := rate.NewLimiter(1000, queueSize)
	for limiter.Wait(ctx) == nil && w.hooks.events.ReadInto(&raw) == nil {
		var next sighting
		if _, err := binary.Decode(raw.RawSample, binary.NativeEndian, &next.event); err != nil {
			w.overflowed.Add(1)
			continue
		}
		next.bind = next.event.bind(w.node.LinkName(next.Link))
		if next.task() == last.task() && sameAct(last, next) {
			next.process = last.process
		} else {
			next.process = w.node.OfTask(next.task())
			last = next
		}
		select {
		case queue <- next:
		default:
			w.overflowed.Add(1)
		}
	}
}

// judge decides which attempts failed, and finds what was in their way.
func (w *Witness) judge(ctx context.Context, queue <-chan sighting) {
	probes := pace.Budget{Burst: time.Second, OneIn: 50, MaxWait: 5 * time.Second}
	for first := range queue {
		if !sleep(ctx, settle) {
			return
		}
		batch := []sighting{first}
		for range len(queue) {
			batch = append(batch, <-queue)
		}
		if slices.ContainsFunc(batch, func(s sighting) bool { return s.Succeeded != 0 }) {
			signal(w.stirred)
		}
		var ports port.Ranges
		for _, s := range batch {
			if s.Succeeded == 0 && w.hooks.unanswered(s.event) {
				ports = append(ports, port.One(s.Port))
			}
		}
		var sockets []port.Socket
		if len(ports) > 0 {
			if !sleep(ctx, probes.Wait(time.Now())) {
				return
			}
			start := time.Now()
			sockets = w.node.Holders(ports)
			probes.Spend(start, time.Now())
		}
		if w.enter(batch, sockets) {
			signal(w.stirred)
		}
	}
}

// enter writes a batch into the journal, and reports whether that can show.
func (w *Witness) enter(batch []sighting, sockets []port.Socket) (changed bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	now := time.Now()
	for _, s := range batch {
		if s.Succeeded != 0 {
			w.journal.succeeded(s, now)
		} else if w.hooks.unanswered(s.event) {
			for i := range sockets {
				if s.bind.Against(&sockets[i]) != port.Apart {
					s.holders = append(s.holders, sockets[i])
				}
			}
			w.journal.failed(s, now)
		}
	}
	changed = len(w.journal.records) > 0
	w.changed = w.changed || changed
	return changed
}

func (w *Witness) relay(ctx context.Context) {
	limiter := rate.NewLimiter(8, 16)
	var echo <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.stirred:
			if limiter.Wait(ctx) != nil {
				return
			}
			echo = time.After(listenWithin)
		case <-echo:
		}
		signal(w.wake)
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
