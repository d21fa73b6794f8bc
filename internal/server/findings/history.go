package findings

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/model/report"
)

// maxResolved bounds the history of each severity, so that noise cannot push out what mattered.
const maxResolved = 10_000

// history holds resolved findings by the rank of their severity, oldest first. Snapshots share its
// arrays, so an element is never overwritten.
type history [3][]*report.Finding

func (h *history) add(f *report.Finding) {
	list := append(h[f.Severity.Rank()], f)
	h[f.Severity.Rank()] = list[max(0, len(list)-maxResolved):]
}

func (h *history) expire(before time.Time) {
	for i := range h {
		for len(h[i]) > 0 && h[i][0].ResolvedAt.Before(report.Stamp(before)) {
			h[i] = h[i][1:]
		}
	}
}

// Resolved returns the findings that have ended since a moment, in the order of report.WorstFirst.
func (s *Snapshot) Resolved(since time.Time, wanted Filter) []*report.Finding {
	resolved := slices.DeleteFunc(slices.Concat(s.history[:]...), func(f *report.Finding) bool {
		return f.ResolvedAt.Before(report.Stamp(since)) || !wanted(f)
	})
	slices.SortFunc(resolved, report.WorstFirst)
	return resolved
}
