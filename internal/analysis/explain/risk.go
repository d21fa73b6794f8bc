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

// addHazards makes one risk of the like hazards of all the nodes. Of those of one sort on a node, the first will do.
func (o *outcome) addHazards(judgements []*judgement) {
	type group struct {
		conflict
		nodes []string
	}
	var groups []*group
	byLikeness := map[string]*group{}
	for _, j := range judgements {
		for i, h := range j.hazards {
			if slices.ContainsFunc(j.hazards[:i], func(earlier conflict) bool { return earlier.reason.Code == h.reason.Code }) {
				continue
			}
			likeness := wording.Likeness(h.reason)
			if g := byLikeness[likeness]; g != nil {
				g.nodes = append(g.nodes, j.node)
			} else if len(groups) < enoughRemarks {
				byLikeness[likeness] = &group{conflict: h, nodes: []string{j.node}}
				groups = append(groups, byLikeness[likeness])
			}
		}
	}
	for _, g := range groups {
		if len(g.nodes) > 1 {
			g.reason = wording.ByWorkload(g.reason)
		}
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
