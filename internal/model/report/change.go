package report

import "slices"

// ChangeKind says what happened to a finding.
type ChangeKind string

// The changes in a finding's life.
const (
	Opened   ChangeKind = "opened"
	Changed  ChangeKind = "changed"
	Resolved ChangeKind = "resolved"
	// Superseded means that another finding now describes the same cause.
	Superseded ChangeKind = "superseded"
)

// Change is one step in a finding's life.
type Change struct {
	Kind    ChangeKind `json:"change"`
	Finding *Finding   `json:"finding"`
}

// Changes is what has happened to the findings since a cursor.
type Changes struct {
	Changes []Change `json:"changes"`
	// Cursor asks for the changes that follow these.
	Cursor string `json:"cursor,omitempty"`
	// Reset means that the question had no cursor that is still valid, so Changes is the present state.
	Reset    bool     `json:"reset,omitempty"`
	Coverage Coverage `json:"coverage"`
}

// AsChanges returns the findings as a reset: the resolved ones, oldest first, and then the open ones.
func (d Drift) AsChanges() Changes {
	changes := Changes{Changes: make([]Change, 0, len(d.Findings)), Reset: true, Coverage: d.Coverage}
	for _, f := range slices.Backward(d.Findings) {
		if f.Resolved() {
			changes.Changes = append(changes.Changes, Change{Kind: Resolved, Finding: f})
		}
	}
	for _, f := range d.Findings {
		if !f.Resolved() {
			changes.Changes = append(changes.Changes, Change{Kind: Opened, Finding: f})
		}
	}
	return changes
}
