package findings

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// maxResolved bounds the history of each severity, so that noise cannot push out what mattered.
const maxResolved = 10_000

// history holds resolved findings by the rank of their severity, oldest first. Snapshots share its
// arrays, so an element is never overwritten.
type history struct {
	resolved [3][]*report.Finding
	// dropped is, for each rank, the latest end of a finding that maxResolved has pushed out.
	dropped [3]time.Time
}

func (h *history) add(f *report.Finding) {
	rank := f.Severity.Rank()
	list := append(h.resolved[rank], f)
	if len(list) > maxResolved {
		if ended := list[0].ResolvedAt; ended.After(h.dropped[rank]) {
			h.dropped[rank] = ended
		}
		list = list[1:]
	}
	h.resolved[rank] = list
}

func (h *history) expire(before time.Time) {
	for rank, list := range h.resolved {
		for len(list) > 0 && list[0].ResolvedAt.Before(report.Stamp(before)) {
			list = list[1:]
		}
		h.resolved[rank] = list
	}
}

// Resolved returns the findings that have ended since a moment, in the order of report.WorstFirst.
func (s *Snapshot) Resolved(since time.Time, wanted Filter) []*report.Finding {
	resolved := slices.DeleteFunc(slices.Concat(s.history.resolved[:]...), func(f *report.Finding) bool {
		return f.ResolvedAt.Before(report.Stamp(since)) || !wanted(f)
	})
	slices.SortFunc(resolved, report.WorstFirst)
	return resolved
}

// HistoryGaps has a gap if findings of a severity or worse may have ended since a moment, and are not
// remembered. Without it, a restart would look like a quiet night. An answer should call it after it
// has taken its Snapshot, so that the gap covers all that this lacks.
func (t *Tracker) HistoryGaps(v *view.View, since time.Time, least report.Severity) []report.Gap {
	if t.options.OneShot {
		return []report.Gap{wording.HistoryGap(time.Time{}, wording.NoHistory)}
	}
	start, reason := report.Stamp(v.Started), wording.HistoryStarted
	if kept := report.Stamp(v.Now.Add(-t.options.History)); kept.After(start) {
		start, reason = kept, wording.HistoryExpired.For(t.options.History)
	}
	for _, dropped := range t.Snapshot().history.dropped[least.Rank():] {
		if !dropped.Before(start) {
			start, reason = report.Stamp(dropped).Add(time.Second), wording.HistoryFull.Count(maxResolved)
		}
	}
	if !since.Before(start) {
		return nil
	}
	return []report.Gap{wording.HistoryGap(start, reason)}
}
