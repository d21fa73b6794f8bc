package findings

import (
	"fmt"

	"github.com/portdrift/portdrift/internal/model/report"
)

// maxLogged bounds the changes that are kept for watchers. One that falls further behind starts again.
const maxLogged = 10_000

// changeLog holds the latest changes. Snapshots share its array, so an element is never overwritten.
type changeLog struct {
	// epoch tells this tracker's cursors from those of an earlier one.
	epoch   int64
	total   int
	changes []loggedChange
}

type loggedChange struct {
	report.Change
	// previous is the form that a Changed finding had before.
	previous *report.Finding
}

func (l *changeLog) add(change loggedChange) {
	l.total++
	l.changes = append(l.changes, change)
	l.changes = l.changes[max(0, len(l.changes)-maxLogged):]
}

const cursorFormat = "%d-%d"

// Cursor asks for the changes that follow this snapshot.
func (s *Snapshot) Cursor() string { return fmt.Sprintf(cursorFormat, s.log.epoch, s.log.total) }

// Changes returns what has happened since a cursor, or false if that is no longer known. A finding that
// enters the filter is opened, and one that leaves it is superseded.
func (s *Snapshot) Changes(cursor string, wanted Filter) (changes []report.Change, known bool) {
	var epoch int64
	var seen int
	_, err := fmt.Sscanf(cursor, cursorFormat, &epoch, &seen)
	first := s.log.total - len(s.log.changes)
	if err != nil || epoch != s.log.epoch || seen < first || seen > s.log.total {
		return nil, false
	}
	changes = []report.Change{}
	for _, c := range s.log.changes[seen-first:] {
		isWanted, wasWanted := wanted(c.Finding), c.previous != nil && wanted(c.previous)
		switch {
		case isWanted && !wasWanted && c.Kind == report.Changed:
			changes = append(changes, report.Change{Kind: report.Opened, Finding: c.Finding})
		case isWanted:
			changes = append(changes, c.Change)
		case wasWanted:
			changes = append(changes, report.Change{Kind: report.Superseded, Finding: c.previous})
		}
	}
	return changes, true
}
