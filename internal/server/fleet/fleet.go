// Package fleet is the live state of a cluster's nodes: what the agents and the API server have
// said, which findings have outlasted their grace, and what has been resolved. It reconciles only
// the nodes that changed.
package fleet

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/expected"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
)

const (
	// tick is the longest that a change waits to be reconciled.
	tick = 250 * time.Millisecond
	// batch is the number of nodes reconciled without letting anyone else at the state.
	batch = 100
	// backlogPerTick paces the nodes that a Pending pod bears on, which may be all of them at each tick.
	backlogPerTick = 100
)

// Options configure a Fleet.
type Options struct {
	// Grace is how long a state must last to become a finding.
	Grace time.Duration
	// History is how long resolved findings are kept.
	History time.Duration
	// Adopt adds a node for each agent, as is needed where the objects come from files.
	Adopt bool
	// NoAgents says why no agent will report, if none will.
	NoAgents string
	// OnChange is told of each step in a finding's life. It must neither block nor call the Fleet.
	OnChange func(report.Change)
}

// Fleet is safe for concurrent use.
type Fleet struct {
	options Options
	started time.Time
	// probes counts those that the fleet has started by itself.
	probes sync.WaitGroup

	mu    sync.RWMutex
	store *object.Store
	queue *schedule.Queue
	// stale says why the objects cannot be trusted, or is empty.
	stale string
	// dated means that the objects were loaded once, and may be much older than the snapshots.
	dated    bool
	scaleUps map[object.Ref]time.Time
	expected *expected.File
	nodes    map[string]*node
	// dirty nodes need reconciling. moved ones have had a change that bears on scheduling too.
	dirty, moved map[string]struct{}
	// backlog is the nodes that wait their turn to become dirty, each once.
	backlog []*node
	// inquiries is the number of the fleet's own probes under way.
	inquiries int
	history   history
}

// New returns a fleet that knows of no objects yet.
func New(options Options) *Fleet {
	store := object.NewStore(object.Set{})
	return &Fleet{
		options: options, started: time.Now(), store: store, queue: schedule.NewQueue(store),
		stale: "pods, nodes and Services have not been listed yet", scaleUps: map[object.Ref]time.Time{},
		expected: &expected.File{},
		nodes:    map[string]*node{}, dirty: map[string]struct{}{}, moved: map[string]struct{}{},
	}
}

// Run keeps the findings current until the context ends.
func (f *Fleet) Run(ctx context.Context) {
	defer f.probes.Wait()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			f.sweep()
			f.reconcileDirty(ctx, backlogPerTick)
		}
	}
}

// Settle makes the findings current once, with the probes that this takes. It is for use in place
// of Run.
func (f *Fleet) Settle(ctx context.Context) {
	f.sweep()
	f.reconcileDirty(ctx, math.MaxInt)
	f.probes.Wait()
	f.reconcileDirty(ctx, math.MaxInt)
}

// sweep marks the nodes whose time has come, and forgets what is too old.
func (f *Fleet) sweep() {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for name, n := range f.nodes {
		if !now.Before(n.due) {
			f.dirty[name] = struct{}{}
		}
	}
	for workload, at := range f.scaleUps {
		if now.Sub(at) > scaleUpWait {
			delete(f.scaleUps, workload)
		}
	}
	f.history.expire(now.Add(-f.options.History))
}

func (f *Fleet) reconcileDirty(ctx context.Context, fromBacklog int) {
	f.mu.Lock()
	moved := f.moved
	f.moved = map[string]struct{}{}
	f.queue.Settle(moved, f.postpone)
	fromBacklog = min(fromBacklog, len(f.backlog))
	for _, n := range f.backlog[:fromBacklog] {
		n.postponed = false
		f.touch(n.name)
	}
	f.backlog = slices.Delete(f.backlog, 0, fromBacklog)
	dirty := f.dirty
	f.dirty = map[string]struct{}{}
	done := 0
	for name := range dirty {
		f.reconcile(ctx, f.node(name))
		if done++; done%batch == 0 {
			// The gap lets queries and agents in.
			f.mu.Unlock()
			f.mu.Lock()
		}
	}
	f.mu.Unlock()
}

func (f *Fleet) touch(name string) { f.dirty[name] = struct{}{} }

func (f *Fleet) postpone(name string) {
	if n := f.node(name); !n.postponed {
		n.postponed, f.backlog = true, append(f.backlog, n)
	}
}

func (f *Fleet) touchAll() {
	for name := range f.nodes {
		f.touch(name)
	}
}
