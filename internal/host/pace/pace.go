// Package pace keeps work whose cost depends on the node within a share of one processor.
package pace

import "time"

// Budget allows a burst of work at once, and after that one part in OneIn of the time that passes.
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
