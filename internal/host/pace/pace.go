// Package pace limits work whose cost depends on the node to a share of one CPU.
package pace

import "time"

// Budget is a rate limiter for time spent. It allows Burst of work at once, and after that 1/OneIn of the
// elapsed time.
type Budget struct {
	Burst time.Duration
	OneIn time.Duration
	// MaxWait bounds the pause, for work whose result must not get older than this.
	MaxWait time.Duration

	next time.Time
}

// Wait is how long to hold off before more work. It is zero or less when work may start.
func (b *Budget) Wait(now time.Time) time.Duration { return b.next.Sub(now) }

// Spend records work that ran from start to end.
func (b *Budget) Spend(start, end time.Time) {
	if full := end.Add(-b.Burst * b.OneIn); b.next.Before(full) {
		b.next = full
	}
	b.next = b.next.Add(end.Sub(start) * b.OneIn)
	if latest := end.Add(b.MaxWait); b.next.After(latest) {
		b.next = latest
	}
}
