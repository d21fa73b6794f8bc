package cli

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// shownFindings remembers what a watch has printed, so that a reset, as after a restart of the
// aggregator, prints only what is new.
type shownFindings struct {
	// began is when the first answer came. What ended earlier is no news in a later one.
	began    time.Time
	open     map[string]shownFinding
	resolved map[resolution]bool
}

// shownFinding is an open finding, and the start of the aggregator that last reported it.
type shownFinding struct {
	*report.Finding
	aggregator time.Time
}

type resolution struct {
	id string
	at int64
}

// news returns the changes to print for an answer.
func (s *shownFindings) news(answer report.Changes) (news []report.Change) {
	first := s.began.IsZero()
	if first {
		*s = shownFindings{began: time.Now().Truncate(time.Second), open: map[string]shownFinding{}, resolved: map[resolution]bool{}}
	}
	listed := map[string]bool{}
	for _, change := range answer.Changes {
		f, isNews := change.Finding, true
		switch known, wasOpen := s.open[f.ID]; change.Kind {
		case report.Resolved:
			ends, end := wasOpen && !f.ResolvedAt.Before(known.Since), resolution{f.ID, f.ResolvedAt.Unix()}
			isNews = first || !answer.Reset || !s.resolved[end] && (ends || !f.ResolvedAt.Before(s.began))
			s.resolved[end] = true
			if isNews && ends {
				delete(s.open, f.ID)
			}
		case report.Superseded:
			delete(s.open, f.ID)
		default:
			if wasOpen {
				change.Kind, isNews = report.Changed, f.Differs(known.Finding)
			}
			s.open[f.ID], listed[f.ID] = shownFinding{f, answer.Coverage.Since}, true
		}
		if isNews {
			news = append(news, change)
		}
	}
	maps.DeleteFunc(s.resolved, func(end resolution, _ bool) bool { return time.Since(time.Unix(end.at, 0)) > 2*overlap })
	return append(news, s.dropMissing(answer, listed)...)
}

// dropMissing ends the findings that a reset has not listed, and those of an earlier aggregator that this
// one has had the chance to find.
func (s *shownFindings) dropMissing(answer report.Changes, listed map[string]bool) (news []report.Change) {
	for _, id := range slices.Sorted(maps.Keys(s.open)) {
		f := s.open[id]
		switch sameAggregator := f.aggregator.Equal(answer.Coverage.Since); {
		case sameAggregator && answer.Reset && !listed[id], !sameAggregator && !unseen(answer.Coverage, f.Node) && s.replaced(f):
			news = append(news, report.Change{Kind: report.Superseded, Finding: f.Finding})
		case !sameAggregator && !unseen(answer.Coverage, f.Node):
			resolved := *f.Finding
			resolved.ResolvedAt = answer.Coverage.Since
			news = append(news, report.Change{Kind: report.Resolved, Finding: &resolved})
		default:
			continue
		}
		delete(s.open, id)
	}
	return news
}

// replaced reports whether a later aggregator has a finding on the same node and port that names the subject.
func (s *shownFindings) replaced(old shownFinding) bool {
	isSubject := func(o report.Owner) bool { return o.Stable() == old.Subject.Stable() }
	for _, f := range s.open {
		samePort := f.Node == old.Node && f.Key() == old.Key()
		if samePort && !f.aggregator.Equal(old.aggregator) && (isSubject(f.Subject) || slices.ContainsFunc(f.Holders, isSubject)) {
			return true
		}
	}
	return false
}

func unseen(coverage report.Coverage, node string) bool {
	return slices.ContainsFunc(coverage.Gaps, func(gap report.Gap) bool {
		return cmp.Or(gap.Node, node) == node && gap.Source != port.SourceBinds && gap.Source != report.SourceHistory
	})
}
