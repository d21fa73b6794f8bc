//go:build linux

package bindtrace

import (
	"time"

	"github.com/portdrift/portdrift/internal/host/owner"
)

// unitStarts has the oldest process of each unit that has a failure. That stays the oldest for as long as it runs, so
// only then is the unit looked at again.
type unitStarts map[string]unitStart

type unitStart struct {
	oldest owner.Process
	at     time.Time
}

// of is when the unit's oldest process was started, or zero.
func (u unitStarts) of(unit string, node Node) time.Time {
	start, known := u[unit]
	if !known && unit != "" {
		start.oldest, start.at = node.OldestOfUnit(unit)
		u[unit] = start
	}
	return start.at
}

func (u unitStarts) refresh(table *failureTable, node Node) (changed bool) {
	for unit, start := range u {
		switch {
		case !table.hasUnit(unit):
			delete(u, unit)
		case !start.oldest.IsRunning():
			oldest, at := node.OldestOfUnit(unit)
			u[unit] = unitStart{oldest, at}
			changed = changed || !at.Equal(start.at)
		}
	}
	return changed
}

func (t *failureTable) hasUnit(unit string) bool {
	for _, f := range t.byKey {
		if f.last.process.Unit == unit {
			return true
		}
	}
	return false
}
