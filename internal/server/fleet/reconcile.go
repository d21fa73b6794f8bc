package fleet

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
)

const (
	// linger is how long a finding must be absent to be resolved.
	linger = 2 * time.Second
	// farewell is how long a deleted node's findings are kept, in case it comes back.
	farewell = time.Minute
)

// tracked is a state that the rules have found, on its way to or from being a finding.
type tracked struct {
	// ripe is the latest form that has outlasted the grace period, or nil.
	ripe *report.Finding
	// rising is when the state appeared, or became worse than ripe, at the severity risingTo.
	rising   time.Time
	risingTo report.Severity
	// gone is when it was first seen to be absent.
	gone time.Time
}

// pass is one reconciling of one node.
type pass struct {
	*Fleet
	n   *node
	now time.Time
	// wantsWord means that something waits only for proof that the snapshot is current.
	wantsWord bool
	// ended holds when each finding that this pass resolves was first absent.
	ended map[string]time.Time
}

func (f *Fleet) reconcile(ctx context.Context, n *node) {
	p := pass{Fleet: f, n: n, now: time.Now(), ended: map[string]time.Time{}}
	n.due = within(p.now, calmResync)
	obj := f.store.Node(n.name)
	if obj == nil {
		p.retire()
		return
	}
	n.deleted = time.Time{}
	in := f.input(obj, p.now)
	p.watch(sightOf(&in))
	in.Probe, in.Probed = n.inquiry.probe, n.inquiry.probed
	ledgers := ledger.Join(in)
	n.past.Observe(ledgers)
	n.keys, n.entries = n.keys[:0], 0
	for _, entry := range ledgers.Ports {
		n.keys, n.entries = append(n.keys, entry.Key), n.entries+chartedSize(ledgers, entry)
	}
	candidates := drift.Candidates(drift.Node{Node: ledgers, Queue: f.queue, ScalingUp: f.scalingUp})
	if !calm(ledgers, candidates) {
		p.reached(within(p.now, resync))
	}
	p.track(ledgers, candidates)
	p.publish(obj.Labels)
	// The open findings count too, since they outlast a gap.
	n.matches = matches{f.expected, f.expected.List.Matching(append(candidates, n.open...), obj.Labels)}
	p.inquire(ctx, ledgers)
}

// watch notes what is seen of the node, and when the agent that is believed may next change.
func (p *pass) watch(seen sight) {
	if seen.exceeds(p.n.sight) {
		p.n.watched = p.now
	}
	p.n.sight = seen
	if l := p.n.speaker(p.now); l != nil && len(p.n.links) > 1 {
		p.reached(l.heard.Add(silence))
	}
}

func (f *Fleet) scalingUp(workload object.Ref) bool {
	_, ok := f.scaleUps[workload]
	return ok
}

// retire ends the findings of a node that the cluster no longer has.
func (p *pass) retire() {
	n := p.n
	if n.deleted.IsZero() {
		n.deleted, n.sight, n.matches = p.now, 0, matches{}
	}
	if p.stale != "" || len(n.open) > 0 && !p.reached(n.deleted.Add(farewell)) {
		return
	}
	for id := range n.tracked {
		p.ended[id] = n.deleted
	}
	clear(n.tracked)
	p.publish(nil)
	if len(n.links) == 0 && !n.inquiry.running {
		delete(p.nodes, n.name)
	}
}

// reached reports whether the moment has come, and otherwise makes the node due then.
func (p *pass) reached(moment time.Time) bool {
	if p.now.Before(moment) && moment.Before(p.n.due) {
		p.n.due = moment
	}
	return !p.now.Before(moment)
}

// lasted reports whether a finding's state has held from then for so long. A frozen agent sends no
// news, so for all that rests on a snapshot, it must have been heard from since.
func (p *pass) lasted(kind report.Kind, from time.Time, duration time.Duration) bool {
	if p.options.Grace == 0 {
		return true
	}
	end := from.Add(duration)
	if !p.reached(end) {
		return false
	}
	if l := p.n.speaker(p.now); kind == report.SchedulingConflict || l != nil && !l.heard.Before(end) {
		return true
	}
	p.wantsWord = true
	return false
}

func (p *pass) track(ledgers *ledger.Node, candidates []*report.Finding) {
	// Pods that may be out of date, beside sockets that are not, make states that are not real.
	frozen := !ledgers.ClaimsKnown && p.options.Grace > 0
	present := make(map[string]bool, len(candidates))
	for _, candidate := range candidates {
		present[candidate.ID] = true
		t := p.n.tracked[candidate.ID]
		switch {
		case frozen && t != nil:
			t.gone = time.Time{}
		case !frozen && t == nil:
			t = &tracked{}
			p.n.tracked[candidate.ID] = t
			fallthrough
		case !frozen:
			p.advance(t, candidate)
		}
	}
	for id, t := range p.n.tracked {
		if present[id] && !frozen {
			continue
		}
		t.rising = time.Time{}
		switch {
		case t.ripe == nil:
			delete(p.n.tracked, id)
		case present[id], !drift.Disproves(ledgers, t.ripe):
			t.gone = time.Time{}
		default:
			if t.gone = cmp.Or(t.gone, p.now); p.lasted(t.ripe.Kind, t.gone, linger) {
				p.ended[id] = t.gone
				delete(p.n.tracked, id)
			}
		}
	}
}

// advance takes a state's new form at once, unless it is new or worse: that must last first.
func (p *pass) advance(t *tracked, candidate *report.Finding) {
	t.gone = time.Time{}
	if t.ripe == nil || candidate.Severity.Rank() > t.ripe.Severity.Rank() {
		if t.rising.IsZero() || candidate.Severity.Rank() > t.risingTo.Rank() {
			t.rising = p.now
		}
		if t.risingTo = candidate.Severity; !p.lasted(candidate.Kind, t.rising, p.options.Grace) {
			return
		}
	}
	candidate.Since = stamp(t.rising)
	if t.ripe != nil {
		candidate.Since = t.ripe.Since
	}
	t.ripe, t.rising = candidate, time.Time{}
}

// stamp is a time as it is shown.
func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// publish chooses what to report among the ripe states, and announces the difference.
func (p *pass) publish(nodeLabels map[string]string) {
	ripe := make([]*report.Finding, 0, len(p.n.tracked))
	for _, t := range p.n.tracked {
		if t.ripe != nil {
			ripe = append(ripe, t.ripe)
		}
	}
	kinds := report.Kinds()
	slices.SortFunc(ripe, func(a, b *report.Finding) int {
		return cmp.Or(a.Key().Compare(b.Key()), slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), cmp.Compare(a.ID, b.ID))
	})
	before := make(map[string]*report.Finding, len(p.n.open))
	for _, f := range p.n.open {
		before[f.ID] = f
	}
	previous := p.n.open
	p.n.open = drift.Choose(ripe, p.expected.List, nodeLabels)
	for _, f := range p.n.open {
		if old := before[f.ID]; old == nil {
			p.announce(report.Opened, f)
		} else if f.Differs(old) {
			p.announce(report.Changed, f)
		}
		delete(before, f.ID)
	}
	for _, f := range previous {
		if at, ended := p.ended[f.ID]; ended {
			resolved := *f
			resolved.ResolvedAt = stamp(at)
			p.history.add(&resolved)
			p.announce(report.Resolved, &resolved)
		} else if before[f.ID] != nil {
			p.announce(report.Superseded, f)
		}
	}
}

func (p *pass) announce(kind report.ChangeKind, f *report.Finding) {
	if p.options.OnChange != nil {
		p.options.OnChange(report.Change{Kind: kind, Finding: f})
	}
}
