// Package api is both ends of the query API: JSON over HTTP, on the aggregator's loopback.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

const (
	maxBodyBytes = 32 << 20
	// maxParts bounds a question's objects and list items. Three bytes of JSON can stand for a struct
	// of two hundred, so a limit on size alone does not bound memory.
	maxParts = 500_000
)

// The routes.
const (
	driftPath   = "/v1/drift"
	changesPath = "/v1/changes"
	portsPath   = "/v1/ports"
	whyPath     = "/v1/why"
	checkPath   = "/v1/check"
	freePath    = "/v1/free"
)

// Answerer can also give the results of a check one at a time.
type Answerer interface {
	query.Answerer
	CheckEach(ctx context.Context, q query.Check) (iter.Seq[report.Result], report.Coverage, error)
}

// failure is the body of every answer but 200.
type failure struct {
	Error string `json:"error"`
}

// reply is the body of any answer.
type reply interface {
	report.Drift | report.Changes | report.Ports | report.Why | report.Check | report.Free | failure
}

// send ignores an error, which means that the caller has gone.
func send[R reply](w io.Writer, body R) { _ = json.NewEncoder(w).Encode(body) }

func sendError(w http.ResponseWriter, status int, message string) {
	w.WriteHeader(status)
	send(w, failure{message})
}

// Handler serves the answerer's questions. A GET asks the question that has no fields.
func Handler(answerer Answerer) http.Handler {
	turns := make(turns, maxRunning)
	mux := http.NewServeMux()
	mux.Handle(driftPath, route(turns, answerer.Drift, sendDrift))
	mux.Handle(changesPath, route(turns, answerer.Changes, sendChanges))
	mux.Handle(portsPath, route(turns, answerer.Ports, sendPorts))
	mux.Handle(whyPath, route(turns, answerer.Why, send))
	mux.Handle(checkPath, checkRoute(turns, answerer))
	mux.Handle(freePath, route(turns, answerer.Free, send))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// A web page could otherwise reach a forwarded port, through a name that it points at loopback.
		if !isLoopback(r.Host) || r.Header.Get("Origin") != "" {
			sendError(w, http.StatusForbidden, "the query API answers only on a loopback Host, and not to web pages")
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func isLoopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	addr, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func route[Q query.Question, A query.Answer](turns turns, answer func(context.Context, Q) (A, error),
	write func(io.Writer, A),
) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var result A
		if inTurn(turns, w, r, func(question Q) (err error) {
			result, err = answer(r.Context(), question)
			return err
		}) {
			write(w, result)
		}
	}
}

// checkRoute makes each result just before it is written.
func checkRoute(turns turns, answerer Answerer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var results iter.Seq[report.Result]
		var coverage report.Coverage
		if !inTurn(turns, w, r, func(question query.Check) (err error) {
			results, coverage, err = answerer.CheckEach(r.Context(), question)
			return err
		}) {
			return
		}
		sendLong(w, report.Check{Results: []report.Result{}, Coverage: coverage}, turns.paced(results))
	}
}

func read[Q query.Question](w http.ResponseWriter, r *http.Request) (question Q, status int, err error) {
	if r.URL.RawQuery != "" {
		return question, http.StatusBadRequest, errors.New("the question goes in a JSON body, not in the URL")
	}
	// Only a server that sets no deadlines refuses this.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(maxWait * 3))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return question, http.StatusRequestEntityTooLarge, fmt.Errorf("the question is larger than %d MiB", maxBodyBytes>>20)
	}
	if bytes.Count(body, []byte(","))+bytes.Count(body, []byte("{")) > maxParts {
		return question, http.StatusRequestEntityTooLarge, fmt.Errorf("the question has more than %d parts; check fewer objects at once", maxParts)
	}
	if err == nil && len(body) > 0 {
		err = json.Unmarshal(body, &question)
	}
	if err != nil {
		return question, http.StatusBadRequest, fmt.Errorf("the question is not valid JSON: %w", err)
	}
	return question, http.StatusBadRequest, question.Validate()
}
