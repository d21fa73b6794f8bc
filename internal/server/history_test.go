package server

import (
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

func TestAnswersSayWhereHistoryStarts(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		started := time.Now()
		s.join("a")
		want := func(since time.Duration, reason report.Reason, until time.Time) {
			t.Helper()
			coverage := s.drift(query.Drift{SinceSeconds: int64(since.Seconds())}).Coverage
			var got report.Gap
			if len(coverage.Gaps) > 0 {
				got = coverage.Gaps[0]
			}
			if got.Code != reason.Code || !got.Until.Equal(until) || coverage.HidesDrift() {
				t.Errorf("since %s: got the gaps %v, want %q until %s", since, coverage.Gaps, reason.Code, until)
			}
		}
		s.wait(40 * time.Second)
		want(0, report.Reason{}, time.Time{})
		want(40*time.Second, report.Reason{}, time.Time{})
		want(41*time.Second, wording.HistoryStarted, started)
		want(12*time.Hour, wording.HistoryStarted, started)
		s.wait(2 * time.Hour)
		want(time.Hour, report.Reason{}, time.Time{})
		want(time.Hour+time.Second, wording.HistoryExpired, time.Now().Add(-time.Hour))
		want(12*time.Hour, wording.HistoryExpired, time.Now().Add(-time.Hour))
	})
}

func TestOnlyAWatchThatBeginsHearsOfHistory(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		q := query.Changes{Drift: query.Drift{SinceSeconds: 3600}}
		first := must(s.Changes(t.Context(), q))
		if !first.Coverage.Lacks(report.SourceHistory) {
			t.Errorf("the first answer has the gaps %v", first.Coverage.Gaps)
		}
		const ofAnEarlierAggregator = "1-1"
		for _, q.Cursor = range []string{first.Cursor, ofAnEarlierAggregator} {
			if got := must(s.Changes(t.Context(), q)).Coverage; got.Lacks(report.SourceHistory) {
				t.Errorf("the cursor %s gets the gaps %v", q.Cursor, got.Gaps)
			}
		}
	})
}
