package pace

import (
	"testing"
	"time"
)

func TestBudget(t *testing.T) {
	budget := Budget{Burst: time.Second, OneIn: 10, MaxWait: time.Minute}
	now := time.Unix(1e9, 0)
	for _, step := range []struct{ idle, work, wait time.Duration }{
		{work: time.Second},
		{work: time.Second, wait: 9 * time.Second},
		{idle: 9 * time.Second, work: time.Hour, wait: time.Minute},
		{idle: time.Hour, work: 2 * time.Second, wait: 10 * time.Second},
	} {
		start := now.Add(step.idle)
		now = start.Add(step.work)
		budget.Spend(start, now)
		if budget.Wait(now) != step.wait {
			t.Errorf("after %+v the wait is %v", step, budget.Wait(now))
		}
	}
}
