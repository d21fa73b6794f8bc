package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/report"
)

// hazard is a conflict on one node that is not certain. A strict check takes it to be.
type hazard struct {
	cause       report.Cause
	reason, fix report.Reason
	holders     []report.Owner
}

func (j *judgement) markRisk(cause report.Cause, reason, fix report.Reason, holders ...report.Owner) {
	j.hazards = append(j.hazards, hazard{cause: cause, reason: reason, fix: fix, holders: holders})
	j.mention(reason)
}

// addRisk adds a clause that says what may go wrong, with its fix.
func (o *outcome) addRisk(risk, fix report.Reason) {
	o.risks = append(o.risks, risk)
	o.addFix(fix)
}

// addHazards makes a risk of each kind of hazard, on all the nodes that have one of that kind.
func (o *outcome) addHazards(judgements []*judgement) {
	var kinds []hazard
	nodes := map[report.Code][]string{}
	for _, j := range judgements {
		for _, h := range j.hazards {
			on := nodes[h.reason.Code]
			if len(on) == 0 {
				kinds = append(kinds, h)
			}
			if len(on) == 0 || on[len(on)-1] != j.node {
				nodes[h.reason.Code] = append(on, j.node)
			}
		}
	}
	for _, h := range kinds {
		o.addRisk(wording.OnNodes.On(nodes[h.reason.Code]...).With(h.reason), h.fix)
	}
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
			j.markBlocked(h.cause, h.reason, h.fix, h.holders...)
		}
	}
}
