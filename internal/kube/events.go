package kube

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Events shows findings of warning and above as Kubernetes Events.
type Events struct {
	client  *Client
	uidOf   func(object.Ref) string
	limiter *rate.Limiter
	pace    pace

	mu     sync.Mutex
	topics map[string]*topic
	// topicOf finds a finding's topic by its id.
	topicOf map[string]*topic
}

// pace is how soon an Event is written.
type pace struct {
	// gather lets the findings of one cause arrive before the first write.
	gather time.Duration
	// rewrite is the least time between two writes, and the wait after a failure.
	rewrite time.Duration
	// refresh must be well below the hour for which the API server keeps an Event.
	refresh time.Duration
}

// topic is the findings that share one Event.
type topic struct {
	key      string
	findings map[string]*report.Finding
	// rank is the worst severity that the topic has had.
	rank         int
	due, written time.Time
	// record belongs to Run.
	record record
}

// NewEvents takes a function that returns the UID by which `kubectl describe` finds a pod's Events
// (for a static pod its StaticUID), or "" for a pod that is gone.
func NewEvents(c *Client, uidOf func(object.Ref) string) *Events {
	return &Events{
		client: c, uidOf: uidOf, limiter: rate.NewLimiter(5, 50),
		pace:   pace{gather: 500 * time.Millisecond, rewrite: 15 * time.Second, refresh: 15 * time.Minute},
		topics: map[string]*topic{}, topicOf: map[string]*topic{},
	}
}

// topicKey is the same after a restart, and so is the Event's name that is made from it.
func topicKey(finding *report.Finding) string {
	if finding.Kind == report.SchedulingConflict {
		return string(finding.Kind) + " " + finding.Subject.Stable()
	}
	return finding.ID
}

// Record notes a change, and leaves the writing to Run. The finding must not be changed afterwards.
func (e *Events) Record(change report.Change) {
	finding := change.Finding
	key := topicKey(finding)
	open := (change.Kind == report.Opened || change.Kind == report.Changed) && finding.Severity.Rank() >= report.Warning.Rank()
	e.mu.Lock()
	defer e.mu.Unlock()
	if old := e.topicOf[finding.ID]; old != nil && (!open || old.key != key) {
		delete(e.topicOf, finding.ID)
		if delete(old.findings, finding.ID); len(old.findings) == 0 {
			delete(e.topics, old.key)
		} else {
			e.hasten(old)
		}
	}
	if !open {
		return
	}
	t := e.topics[key]
	if t == nil {
		t = &topic{key: key, findings: map[string]*report.Finding{}, due: time.Now().Add(e.pace.gather)}
		e.topics[key] = t
	}
	t.findings[finding.ID], e.topicOf[finding.ID] = finding, t
	t.rank = max(t.rank, finding.Severity.Rank())
	e.hasten(t)
}

// hasten has a topic that changed written again as soon as is allowed.
func (e *Events) hasten(t *topic) {
	if soonest := t.written.Add(e.pace.rewrite); !t.written.IsZero() && soonest.Before(t.due) {
		t.due = soonest
	}
}

// Run writes Events until the context ends.
func (e *Events) Run(ctx context.Context) {
	complain := rate.Sometimes{Interval: time.Minute}
	for e.limiter.Wait(ctx) == nil {
		t, findings := e.next()
		for ; t == nil; t, findings = e.next() {
			if !sleep(ctx, e.pace.gather) {
				return
			}
		}
		slices.SortFunc(findings, report.WorstFirst)
		if err := e.write(ctx, &t.record, e.compose(t.key, findings)); err != nil && ctx.Err() == nil {
			complain.Do(func() { slog.Warn("cannot write Events", "error", err) })
			e.mu.Lock()
			e.hasten(t)
			e.mu.Unlock()
		}
	}
}

// next takes the most urgent topic that is due: the worst, then one that has no Event yet, then the
// one that has waited longest.
func (e *Events) next() (*topic, []*report.Finding) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	var best *topic
	for _, t := range e.topics {
		if !t.due.After(now) && (best == nil || cmp.Or(cmp.Compare(best.rank, t.rank), t.written.Compare(best.written), t.due.Compare(best.due)) < 0) {
			best = t
		}
	}
	if best == nil {
		return nil, nil
	}
	best.written, best.due = now, now.Add(e.pace.refresh)
	return best, slices.Collect(maps.Values(best.findings))
}
