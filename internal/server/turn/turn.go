// Package turn limits the questions that are worked on at once. A turn is for work alone: a question
// gives it up while it waits for agents.
package turn

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// MaxWait is how long a question waits for what others are using, before it fails with ErrBusy.
	MaxWait = 10 * time.Second
	// maxWeight bounds the memory of the questions that have given up their turn. A weight of one is about
	// that of one node's answer to a narrow probe, and every question weighs baseWeight to begin with.
	maxWeight, baseWeight = 400_000, 100
)

// ErrBusy is the error of a question that has waited for MaxWait.
var ErrBusy = errors.New("the aggregator is busy with other questions")

// Turns is safe for concurrent use.
type Turns struct{ working, aside *semaphore.Weighted }

// New returns so many turns.
func New(count int64) *Turns {
	return &Turns{working: semaphore.NewWeighted(count), aside: semaphore.NewWeighted(maxWeight)}
}

// holder is one question's claim on a turn. Only the goroutine that called Do uses it.
type holder struct {
	turns  *Turns
	weight int
	held   bool
}

type holderKey struct{}

func (h *holder) release() {
	if h.held {
		h.held = false
		h.turns.working.Release(1)
	}
}

// Do runs the work in a turn, with a context for Aside. The weight is that of the question itself.
func (t *Turns) Do(ctx context.Context, weight int, work func(context.Context) error) error {
	if err := Acquire(ctx, t.working, 1); err != nil {
		return err
	}
	h := &holder{turns: t, weight: baseWeight + weight, held: true}
	defer h.release()
	return work(context.WithValue(ctx, holderKey{}, h))
}

// Continue runs more work of a question that has begun, and so waits for as long as its caller does.
func (t *Turns) Continue(ctx context.Context, work func()) error {
	if err := t.working.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.working.Release(1)
	work()
	return nil
}

// Aside gives up the context's turn, if it has one, until wait returns. The weight is that of what wait
// gathers. After an error there is no turn, so the work must end.
func Aside(ctx context.Context, weight int, wait func()) error {
	h, inTurn := ctx.Value(holderKey{}).(*holder)
	if !inTurn {
		wait()
		return nil
	}
	h.release()
	total := int64(min(h.weight+weight, maxWeight))
	if err := Acquire(ctx, h.turns.aside, total); err != nil {
		return err
	}
	defer h.turns.aside.Release(total)
	wait()
	err := h.turns.working.Acquire(ctx, 1)
	h.held = err == nil
	return err
}

// Acquire takes a share of a limit, or fails with ErrBusy or the context's error.
func Acquire(ctx context.Context, limit *semaphore.Weighted, share int64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, MaxWait, ErrBusy)
	defer cancel()
	if limit.Acquire(ctx, share) != nil {
		return context.Cause(ctx)
	}
	return nil
}
