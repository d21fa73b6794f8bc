package cli

import (
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

func TestAnOlderAggregatorsStartIsAGapInHistory(t *testing.T) {
	coverage := report.Coverage{Since: time.Now().Add(-time.Hour)}
	for seconds, want := range map[int64]int{0: 0, 1800: 0, 7200: 1} {
		q := query.Drift{SinceSeconds: seconds}
		if got := withHistoryGap(withHistoryGap(coverage, q), q).Gaps; len(got) != want || want > 0 && !got[0].Until.Equal(coverage.Since) {
			t.Errorf("since %d s: got %v", seconds, got)
		}
	}
}
