package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/portdrift/portdrift/internal/server/turn"
)

const (
	// A small body may be as large as a request's header, and like that is read at once. A medium or large
	// one first takes a place in its own class, which bounds memory and keeps it from starving a smaller one.
	smallBodyBytes, mediumBodyBytes, maxBodyBytes = 64 << 10, 1 << 20, 32 << 20
	mediumPlaces, largePlaces                     = 32, 4

	bodyTimeout = 30 * time.Second
	// stallTimeout frees the place of a body that has stopped, before one that waits for it gives up.
	stallTimeout = turn.MaxWait / 2
)

// bodies reads the bodies of requests, outside any turn.
type bodies struct{ medium, large *semaphore.Weighted }

func newBodies() bodies {
	return bodies{medium: semaphore.NewWeighted(mediumPlaces), large: semaphore.NewWeighted(largePlaces)}
}

// read hands the body to use, and keeps its place until that returns: a question is as large once decoded.
func (b bodies) read(w http.ResponseWriter, r *http.Request, use func(body []byte) error) error {
	source := &timedReader{
		body: http.MaxBytesReader(w, r.Body, maxBodyBytes), connection: http.NewResponseController(w),
		deadline: time.Now().Add(bodyTimeout), maxPause: bodyTimeout,
	}
	body, err := io.ReadAll(io.LimitReader(source, smallBodyBytes+1))
	if err == nil && len(body) > smallBodyBytes {
		places := b.large
		if r.ContentLength >= 0 && r.ContentLength <= mediumBodyBytes {
			places = b.medium
		}
		if err = turn.Acquire(r.Context(), places, 1); err == nil {
			defer places.Release(1)
			source.deadline, source.maxPause = time.Now().Add(bodyTimeout), stallTimeout
			body, err = io.ReadAll(io.MultiReader(bytes.NewReader(body), source))
		}
	}
	if err != nil {
		// Otherwise the server would wait for the rest of the body before it sent the error.
		w.Header().Set("Connection", "close")
		return readFailure(err)
	}
	// A deadline that passed during a long answer would end the request's context.
	source.setDeadline(time.Time{})
	return use(body)
}

func readFailure(err error) error {
	switch {
	case errors.Is(err, turn.ErrBusy):
		return err
	case errors.As(err, new(*http.MaxBytesError)):
		return statusError{http.StatusRequestEntityTooLarge, fmt.Sprintf("the question is larger than %d MiB", maxBodyBytes>>20)}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return statusError{http.StatusRequestTimeout, "the question did not arrive in time"}
	}
	return statusError{http.StatusBadRequest, "reading the question: " + err.Error()}
}

// timedReader fails at the deadline, or when nothing has come for maxPause.
type timedReader struct {
	body       io.Reader
	connection *http.ResponseController
	deadline   time.Time
	maxPause   time.Duration
}

func (t *timedReader) Read(p []byte) (int, error) {
	t.setDeadline(time.Now().Add(min(t.maxPause, time.Until(t.deadline))))
	return t.body.Read(p)
}

// setDeadline ignores an error, which comes only from a server that sets no deadlines.
func (t *timedReader) setDeadline(deadline time.Time) { _ = t.connection.SetReadDeadline(deadline) }
