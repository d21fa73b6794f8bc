package api

import (
	"context"
	"iter"
	"net/http"
	"time"

	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/server/turn"
)

const (
	// maxRunning is how many questions are worked on at once.
	maxRunning = 4
	// A check that has worked for restAfter then rests as long as it works, up to maxRest in all.
	// Otherwise its garbage keeps the collector running, which slows every question and heartbeat.
	restAfter, maxRest = time.Second, 30 * time.Second
)

// limits are what the requests share.
type limits struct {
	bodies bodies
	turns  *turn.Turns
}

// inTurn decodes the question and works on it in a turn. The body is read before that and the answer is
// written after it, so that a slow caller holds up no one.
func inTurn[Q query.Question](l limits, w http.ResponseWriter, r *http.Request, work func(context.Context, Q) error, write func()) error {
	return l.bodies.read(w, r, func(body []byte) error {
		// A body that is not small has its place, and need not count twice.
		weight := countParts(body[:min(len(body), smallBodyBytes)])
		err := l.turns.Do(r.Context(), weight, func(ctx context.Context) error {
			question, err := decodeQuestion[Q](body)
			if err != nil {
				return err
			}
			return work(ctx, question)
		})
		if err == nil {
			write()
		}
		return err
	})
}

// paced makes each result in a turn of its own, and rests between them once the check has proved large.
// If the context ends first, it aborts the response, which must not pass for a whole one.
func paced(ctx context.Context, turns *turn.Turns, results iter.Seq[report.Result]) iter.Seq[report.Result] {
	return func(yield func(report.Result) bool) {
		next, stop := iter.Pull(results)
		defer stop()
		for worked := time.Duration(0); ; {
			var result report.Result
			var more bool
			var took time.Duration
			if turns.Continue(ctx, func() {
				began := time.Now()
				result, more = next()
				took = time.Since(began)
			}) != nil {
				panic(http.ErrAbortHandler)
			}
			if !more || !yield(result) {
				return
			}
			if worked > restAfter && worked < restAfter+maxRest {
				time.Sleep(took)
			}
			worked += took
		}
	}
}
