package fleet

import (
	"time"

	"github.com/portdrift/portdrift/internal/analysis/expected"
	"github.com/portdrift/portdrift/internal/model/report"
)

// SetExpected replaces the list of accepted drift.
func (f *Fleet) SetExpected(file expected.File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.expected = &file
	f.touchAll()
}

// matches is the entries of one list that match something on one node.
type matches struct {
	file    *expected.File
	indexes []int
}

// expectedState returns nil where there is no list.
func (f *Fleet) expectedState(now time.Time) *report.ExpectedList {
	if len(f.expected.List)+len(f.expected.Invalid) == 0 {
		return nil
	}
	return &report.ExpectedList{
		Entries: len(f.expected.List), Invalid: append([]report.ExpectedEntry{}, f.expected.Invalid...), Unmatched: f.unmatched(now),
	}
}

// unmatched lists none until the agents have had time to connect, and every node that reports has
// been held against this very list.
func (f *Fleet) unmatched(now time.Time) []report.ExpectedEntry {
	entries := []report.ExpectedEntry{}
	matched, reporting := make([]bool, len(f.expected.List)), false
	for _, n := range f.nodes {
		heard := n.speaker(now) != nil && n.deleted.IsZero()
		if n.matches.file == f.expected {
			for _, index := range n.matches.indexes {
				matched[index] = true
			}
		} else if heard {
			return entries
		}
		reporting = reporting || heard
	}
	if !reporting || f.stale != "" || now.Sub(f.started) < f.options.Grace {
		return entries
	}
	for i, entry := range f.expected.List {
		if !matched[i] {
			entries = append(entries, report.ExpectedEntry{Position: entry.Position, Reason: entry.Reason})
		}
	}
	return entries
}
