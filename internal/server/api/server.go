// Package api is both ends of the query API: JSON over HTTP, on the aggregator's loopback.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
	// At most maxRunning questions are answered at once. Another waits this long for its turn.
	maxRunning, maxWait = 4, 10 * time.Second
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

// failure is the body of every answer but 200.
type failure struct {
	Error string `json:"error"`
}

// reply is the body of any answer.
type reply interface {
	report.Drift | report.Changes | report.Ports | report.Why | report.Check | report.Free | failure
}

func send[R reply](w http.ResponseWriter, status int, body R) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	// An error here means that the caller has gone.
	_ = json.NewEncoder(w).Encode(body)
}

// Handler serves the answerer's questions. A GET asks the question that has no fields.
func Handler(answerer query.Answerer) http.Handler {
	turns := make(chan struct{}, maxRunning)
	mux := http.NewServeMux()
	mux.Handle(driftPath, route(turns, answerer.Drift))
	mux.Handle(changesPath, route(turns, answerer.Changes))
	mux.Handle(portsPath, route(turns, answerer.Ports))
	mux.Handle(whyPath, route(turns, answerer.Why))
	mux.Handle(checkPath, route(turns, answerer.Check))
	mux.Handle(freePath, route(turns, answerer.Free))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A web page could otherwise reach a forwarded port, through a name that it points at loopback.
		if !isLoopback(r.Host) || r.Header.Get("Origin") != "" {
			send(w, http.StatusForbidden, failure{"the query API answers only on a loopback Host, and not to web pages"})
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

func route[Q query.Question, A query.Answer](turns chan struct{}, answer func(context.Context, Q) (A, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodPost {
			send(w, http.StatusMethodNotAllowed, failure{"use GET or POST"})
			return
		}
		result, status, err := func() (result A, status int, err error) {
			select {
			case turns <- struct{}{}:
				// The turn ends before the answer is written, so that a slow reader holds up no one.
				defer func() { <-turns }()
			case <-time.After(maxWait):
				return result, http.StatusTooManyRequests, fmt.Errorf("the aggregator is busy with %d other questions", maxRunning)
			case <-r.Context().Done():
				return result, http.StatusRequestTimeout, r.Context().Err()
			}
			question, status, err := read[Q](w, r)
			if err != nil {
				return result, status, err
			}
			if result, err = answer(r.Context(), question); errors.As(err, new(query.Refusal)) {
				return result, http.StatusBadRequest, err
			}
			return result, http.StatusInternalServerError, err
		}()
		if err != nil {
			send(w, status, failure{err.Error()})
		} else {
			send(w, http.StatusOK, result)
		}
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
