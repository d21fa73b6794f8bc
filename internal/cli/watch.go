package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

const (
	pollEvery = time.Second
	// overlap is how far each poll looks back past the last one. A finding is resolved as of when it
	// ended, which for a deleted node is a minute before that is known.
	overlap = 2 * time.Minute
)

// watch prints the first answer as changes, and then polls for more until it is interrupted.
func watch(ctx context.Context, s *source, q query.Drift, answer report.Drift) error {
	if !s.live {
		return errors.New("--watch needs an aggregator or --local: " + answer.Coverage.Gaps[0].Reason)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var follow follower
	var gaps []report.Gap
	heard, lost := time.Now(), false
	for first := true; ; first = false {
		if !lost {
			err := s.showChanges(follow.changes(answer, first))
			if first || !slices.Equal(gaps, answer.Coverage.Gaps) {
				aside := s.page(os.Stderr)
				aside.Watching(answer.Coverage)
				gaps, err = answer.Coverage.Gaps, errors.Join(err, aside.Flush())
			}
			if err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollEvery):
		}
		q.SinceSeconds = int64((time.Since(heard) + overlap).Seconds())
		var err error
		switch answer, err = s.answerer.Drift(ctx, q); {
		case ctx.Err() != nil:
			return nil
		case err == nil && lost:
			complain("the aggregator answers again")
			fallthrough
		case err == nil:
			heard, lost = time.Now(), false
		case !lost:
			complain(fmt.Sprintf("nothing is seen until the aggregator answers again: %v", err))
			lost = true
		}
	}
}

func (s *source) showChanges(changes []report.Change) (err error) {
	page := s.page(os.Stdout)
	for _, change := range changes {
		switch s.output {
		case formatJSON:
			err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(change))
		case formatYAML:
			_, _ = fmt.Println("---") // A failure shows in the next write.
			err = errors.Join(err, encode(os.Stdout, s.output, change))
		default:
			page.Change(change)
		}
	}
	return errors.Join(err, page.Flush())
}

// follower turns a series of answers into changes.
type follower struct {
	open map[string]sighting
	// began is when the aggregator gave its first answer. What ended earlier is no news.
	began time.Time
	// told holds the resolved findings that the last answer had.
	told map[ending]bool
}

// sighting is an open finding, and the start of the aggregator that last reported it.
type sighting struct {
	*report.Finding
	aggregator time.Time
}

type ending struct {
	id string
	at int64
}

func (w *follower) changes(answer report.Drift, first bool) (changes []report.Change) {
	if first {
		w.open, w.began = map[string]sighting{}, time.Now().Truncate(time.Second)
	}
	tell := func(kind report.ChangeKind, f *report.Finding) {
		changes = append(changes, report.Change{Kind: kind, Finding: f})
	}
	told := map[ending]bool{}
	for _, f := range slices.Backward(answer.Findings) {
		if !f.Resolved() {
			break
		}
		end := ending{f.ID, f.ResolvedAt.Unix()}
		known, wasOpen := w.open[f.ID]
		ends := wasOpen && !f.ResolvedAt.Before(known.Since)
		if told[end] = true; !w.told[end] && (first || ends || !f.ResolvedAt.Before(w.began)) {
			tell(report.Resolved, f)
			if ends {
				delete(w.open, f.ID)
			}
		}
	}
	w.told = told
	missing := maps.Clone(w.open)
	for _, f := range answer.Findings {
		if f.Resolved() {
			break
		}
		if known, ok := w.open[f.ID]; !ok {
			tell(report.Opened, f)
		} else if f.Differs(known.Finding) {
			tell(report.Changed, f)
		}
		w.open[f.ID] = sighting{f, answer.Coverage.Since}
		delete(missing, f.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(missing)) {
		switch gone := missing[id]; {
		case gone.aggregator.Equal(answer.Coverage.Since):
			tell(report.Superseded, gone.Finding)
		case unseen(answer.Coverage, gone.Node):
			// A restarted aggregator has not heard enough of that node yet.
			continue
		default:
			resolved := *gone.Finding
			resolved.ResolvedAt = answer.Coverage.Since
			tell(report.Resolved, &resolved)
		}
		delete(w.open, id)
	}
	return changes
}

func unseen(coverage report.Coverage, node string) bool {
	return slices.ContainsFunc(coverage.Gaps, func(gap report.Gap) bool {
		return cmp.Or(gap.Node, node) == node && gap.Source != port.SourceBinds
	})
}
