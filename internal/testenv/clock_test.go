package testenv

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Under the race detector, this crashes a plain synctest.Test.
func TestTimersThatAreDueInManyGoroutines(t *testing.T) {
	FakeClock(t, func(t *testing.T) {
		const goroutines, timers = 8, 2000
		var fired atomic.Int32
		var setters sync.WaitGroup
		for range goroutines {
			setters.Go(func() {
				for range timers {
					time.AfterFunc(0, func() { fired.Add(1) })
				}
			})
		}
		setters.Wait()
		time.Sleep(time.Second)
		if got := fired.Load(); got != goroutines*timers {
			t.Errorf("%d timers fired", got)
		}
	})
}
