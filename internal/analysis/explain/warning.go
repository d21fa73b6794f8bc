package explain

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Warning has no conflicts unless the object is blocked or at risk.
func (r *Review) Warning() wording.Warning { return r.describe(r.worthAWarning) }

// worthAWarning leaves out the risks that nobody holds a port for, and the deadlock of a rollout that does not begin now.
func (r *Review) worthAWarning(j *judgement) (conflicts []conflict) {
	switch {
	case r.verdict == report.Blocked:
		return j.obstacles
	case len(r.risks) == 0, j.has(report.CauseScheduling):
		return nil
	}
	for _, c := range j.hazards {
		deadlock := c.reason.Code == wording.UnchangedDeadlock.Code
		if deadlock {
			// Unlike Check, a review sees the whole of both templates.
			c.reason.Code, c.reason.Parties = wording.SurgeDeadlock.Code, c.holders
		}
		if len(c.holders) > 0 && (!deadlock || r.rollsOut) {
			conflicts = append(conflicts, c)
		}
	}
	return append(conflicts, j.obstacles...)
}

// describe gives one sentence to each thing that is in the way, with all the nodes where it is.
func (r *Review) describe(conflictsOf func(*judgement) []conflict) (w wording.Warning) {
	for _, g := range joinPorts(groupConflicts(eligible(r.nodes), conflictsOf)) {
		sentence := wording.MayConflict
		if r.verdict == report.Blocked || g.reason.Code == wording.SurgeDeadlock.Code {
			sentence = wording.WillConflict
		}
		w.Conflicts = append(w.Conflicts, r.sample.widen(sentence.Of(r.applied.who).On(g.nodes...).With(r.applied.consequence(g.conflict), g.reason)))
		w.Fixes = appendReason(w.Fixes, g.fix)
	}
	if len(w.Conflicts) == 0 && r.verdict == report.Blocked {
		w.Conflicts, w.Fixes = []report.Reason{wording.HasConflict.Of(r.applied.who).With(r.sample.widen(r.summary))}, r.fixes
	}
	w.PlainFix = wording.AnotherPortOrNode
	if r.applied.workload == nil {
		w.PlainFix = wording.AnotherPort
	}
	return w
}

func (v *reviewed) consequence(c conflict) report.Reason {
	switch c.cause {
	case report.CauseBind:
		return wording.FailToBind
	case report.CauseCapture:
		return wording.Misdirect
	case report.CauseScheduling:
		switch holder := v.podOf(c.holders[0]); {
		case holder == nil || v.replaces(holder) || !v.mayEvict(holder):
			return wording.NotBePlaced
		case v.unknownPriority:
			return wording.WaitOrEvict
		case holder.IsPlaceholder():
			return wording.EndReservation
		default:
			return wording.Evict
		}
	default:
		return wording.NotServe
	}
}

// joinPorts makes one of the conflicts that differ only in their ports, such as a daemon's TCP and UDP.
func joinPorts(groups []*conflictGroup) (joined []*conflictGroup) {
	byRest := map[string]*conflictGroup{}
	for _, g := range groups {
		rest := g.reason
		rest.Places = nil
		key := fmt.Sprint(wording.Likeness(rest), g.nodes)
		if first := byRest[key]; first != nil && wording.ListsPlaces(rest) {
			first.reason.Places = slices.Concat(first.reason.Places, g.reason.Places)
		} else {
			byRest[key], joined = g, append(joined, g)
		}
	}
	return joined
}
