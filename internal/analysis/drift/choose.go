package drift

import (
	"cmp"
	"slices"

	"github.com/portdrift/portdrift/internal/model/report"
)

// Acceptance is the operator's decision on one finding. The zero Acceptance does not accept it.
type Acceptance struct {
	Reason string
	// Names reports whether the operator also named this other party of the finding.
	Names func(report.Owner) bool
}

// Choose picks the findings to report, so that one cause is one row. It changes no candidate.
//
// A port gets its worst finding, and of equals the one whose rule has precedence. Each workload that waits
// for the port gets its own, and only a worse or a critical finding stands beside those. An accepted
// finding is lowered to info, and then hides only findings about the parties that were accepted.
func Choose(candidates []*report.Finding, accept func(*report.Finding) Acceptance) (chosen []*report.Finding) {
	candidates = slices.SortedFunc(slices.Values(candidates), func(a, b *report.Finding) int {
		if order := a.Key().Compare(b.Key()); order != 0 {
			return order
		}
		return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), RuleOf(a.Kind).precedence-RuleOf(b.Kind).precedence, cmp.Compare(a.ID, b.ID))
	})
	for len(candidates) > 0 {
		var waiting, others []option
		for key := candidates[0].Key(); len(candidates) > 0 && candidates[0].Key() == key; candidates = candidates[1:] {
			o := option{Finding: candidates[0]}
			if o.Severity != report.Info {
				o.Acceptance = accept(o.Finding)
			}
			if RuleOf(o.Kind).PerWorkload {
				waiting = append(waiting, o)
			} else {
				others = append(others, o)
			}
		}
		for _, o := range slices.Concat(waiting, chooseOnPort(waiting, others)) {
			chosen = append(chosen, o.shown())
		}
	}
	return chosen
}

// option is a candidate with its Acceptance.
type option struct {
	*report.Finding
	Acceptance
}

func (o option) accepted() bool { return o.Reason != "" }

// covers reports whether reporting this one makes the other needless, given that the other is no worse.
func (o option) covers(other option) bool {
	sameSubject := o.Subject.Stable() == other.Subject.Stable()
	return !o.accepted() || other.accepted() || other.Severity == report.Info || sameSubject || o.Names(other.Subject)
}

func (o option) shown() *report.Finding {
	if !o.accepted() {
		return o.Finding
	}
	lowered := *o.Finding
	lowered.Severity, lowered.Expected = report.Info, o.Reason
	return &lowered
}

// chooseOnPort returns the first of the others that nothing covers, and the first, if that is accepted.
func chooseOnPort(waiting, others []option) (chosen []option) {
	others = filter(others, func(o option) bool {
		hides := func(w option) bool { return w.Severity.Rank() >= o.Severity.Rank() && w.covers(o) }
		return o.Severity == report.Critical || !slices.ContainsFunc(waiting, hides)
	})
	for i, o := range others {
		if slices.ContainsFunc(others[:i], func(worse option) bool { return worse.covers(o) }) {
			continue
		}
		if i > 0 && others[0].Kind == o.Kind {
			return []option{o}
		}
		chosen = append(chosen, o)
	}
	return chosen
}
