package api

import (
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

const (
	// At most maxRunning questions are worked on at once. Another waits this long for its turn.
	maxRunning, maxWait = 4, 10 * time.Second
	// A check that has worked for restAfter then rests as long as it works, up to maxRest in all.
	// Otherwise its garbage keeps the collector running, which slows every question and heartbeat.
	restAfter, maxRest = time.Second, 30 * time.Second
)

// turns has an element for each question that is being worked on. A turn ends before its answer is
// written, so that a slow reader holds up no one.
type turns chan struct{}

// inTurn reads the question and works on it in a turn. If that fails, it sends the error and returns false.
func inTurn[Q query.Question](turns turns, w http.ResponseWriter, r *http.Request, work func(Q) error) bool {
	status, err := func() (int, error) {
		if r.Method != http.MethodGet && r.Method != http.MethodPost {
			return http.StatusMethodNotAllowed, errors.New("use GET or POST")
		}
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-time.After(maxWait):
			return http.StatusTooManyRequests, fmt.Errorf("the aggregator is busy with %d other questions", maxRunning)
		case <-r.Context().Done():
			return http.StatusRequestTimeout, r.Context().Err()
		}
		question, status, err := read[Q](w, r)
		if err != nil {
			return status, err
		}
		if err = work(question); errors.As(err, new(query.Refusal)) {
			return http.StatusBadRequest, err
		}
		return http.StatusInternalServerError, err
	}()
	if err != nil {
		sendError(w, status, err.Error())
	}
	return err == nil
}

// paced makes each result in a turn of its own, and rests between them once the check has proved large.
func (t turns) paced(results iter.Seq[report.Result]) iter.Seq[report.Result] {
	return func(yield func(report.Result) bool) {
		next, stop := iter.Pull(results)
		defer stop()
		nextInTurn := func() (result report.Result, more bool, took time.Duration) {
			t <- struct{}{}
			defer func() { <-t }()
			began := time.Now()
			result, more = next()
			return result, more, time.Since(began)
		}
		for worked := time.Duration(0); ; {
			result, more, took := nextInTurn()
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
