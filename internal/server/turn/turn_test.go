package turn

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portdrift/portdrift/internal/testenv"
)

func TestWorkIsLimitedBeforeAndAfterAWait(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		turns, began := New(2), time.Now()
		var working atomic.Int64
		work := func() {
			if now := working.Add(1); now > 2 {
				t.Errorf("%d work at once", now)
			}
			time.Sleep(time.Second)
			working.Add(-1)
		}
		var questions sync.WaitGroup
		for range 10 {
			questions.Go(func() {
				if err := turns.Do(t.Context(), 0, func(ctx context.Context) error {
					work()
					defer work()
					return Aside(ctx, 1, func() { time.Sleep(time.Until(began.Add(time.Minute))) })
				}); err != nil {
					t.Error(err)
				}
			})
		}
		questions.Wait()
		if took := time.Since(began); took != time.Minute+5*time.Second {
			t.Errorf("took %s", took)
		}
	})
}

func TestAFailedWaitNeitherKeepsNorAddsATurn(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		turns := New(1)
		heaviest := func(ctx context.Context) error { return Aside(ctx, 2*maxWeight, func() { <-ctx.Done() }) }
		ctx, cancel := context.WithCancel(t.Context())
		first := make(chan error)
		go func() { first <- turns.Do(ctx, 0, heaviest) }()
		synctest.Wait()
		if err := turns.Do(t.Context(), 0, heaviest); !errors.Is(err, ErrBusy) {
			t.Errorf("past the limit on weight, got %v", err)
		}
		cancel()
		if err := <-first; !errors.Is(err, context.Canceled) {
			t.Errorf("a caller that has gone got %v", err)
		}
		if !turns.working.TryAcquire(1) || turns.working.TryAcquire(1) || !turns.aside.TryAcquire(maxWeight) {
			t.Error("the limits have changed")
		}
	})
}
