package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/report"
)

// conflict is one thing that is in a pod's way.
type conflict struct {
	cause       report.Cause
	reason, fix report.Reason
	holders     []report.Owner
}

func (j *judgement) block(c conflict) { j.markBlocked(c.cause, c.reason, c.fix, c.holders...) }

// markRisk adds a hazard: a conflict that is not certain, and that only a strict check takes to be.
func (j *judgement) markRisk(cause report.Cause, reason, fix report.Reason, holders ...report.Owner) {
	j.hazards = append(j.hazards, conflict{cause: cause, reason: reason, fix: fix, holders: holders})
}

// addRisk adds a clause that says what may go wrong, with its fix.
func (o *outcome) addRisk(risk, fix report.Reason) {
	o.risks = append(o.risks, risk)
	o.addFix(fix)
}

// conflictGroup is like conflicts, with the nodes that have one.
type conflictGroup struct {
	conflict
	nodes []string
}

// groupConflicts keeps the order in which they are first met.
func groupConflicts(judgements []*judgement, conflictsOf func(*judgement) []conflict) (groups []*conflictGroup) {
	byLikeness := map[string]*conflictGroup{}
	for _, j := range judgements {
		for _, c := range conflictsOf(j) {
			likeness := wording.Likeness(c.reason)
			if g := byLikeness[likeness]; g == nil {
				byLikeness[likeness] = &conflictGroup{conflict: c, nodes: []string{j.node}}
				groups = append(groups, byLikeness[likeness])
			} else if g.nodes[len(g.nodes)-1] != j.node {
				g.nodes = append(g.nodes, j.node)
			}
		}
	}
	for _, g := range groups {
		if len(g.nodes) > 1 {
			g.reason = wording.ByWorkload(g.reason)
		}
	}
	return groups
}

// addHazards makes one risk of the like hazards of all the nodes. Of those of one sort on a node, the first will do.
func (o *outcome) addHazards(judgements []*judgement) {
	groups := groupConflicts(judgements, func(j *judgement) (first []conflict) {
		for _, h := range j.hazards {
			if !slices.ContainsFunc(first, func(earlier conflict) bool { return earlier.reason.Code == h.reason.Code }) {
				first = append(first, h)
			}
		}
		return first
	})
	for _, g := range groups[:min(len(groups), enoughRemarks)] {
		o.addRisk(wording.OnNodes.On(g.nodes...).With(g.reason), g.fix)
	}
	// The risk says as much.
	o.dropNote(wording.TakenForClient)
}

// weighRisks puts the first risk at the head of the summary, and the others among the notes. If strict, they block.
func (o *outcome) weighRisks(strict bool) {
	if len(o.risks) == 0 || o.verdict == report.Blocked {
		o.risks = nil
		return
	}
	var further []report.Reason
	for _, risk := range o.risks[1:] {
		further = append(further, wording.Risk.With(risk))
	}
	o.notes = slices.Concat(further, o.notes)
	if !strict {
		if o.summary.Code == wording.IsFree.Code {
			o.summary.Code = wording.OtherwiseFree.Code
		}
		o.summary = wording.Sentences.With(wording.Risk.With(o.risks[0]), o.summary)
		return
	}
	o.verdict, o.summary = report.Blocked, wording.BlockedIfStrict.With(o.risks[0])
	for _, j := range o.nodes {
		for _, h := range j.hazards {
			j.block(h)
		}
	}
}
