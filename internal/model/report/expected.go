package report

// ExpectedList is the state of the operator's list of accepted drift.
type ExpectedList struct {
	// Entries is the number in force.
	Entries int `json:"entries"`
	// Invalid entries are ignored.
	Invalid []ExpectedEntry `json:"invalid"`
	// Unmatched entries are in force, and accept nothing on any node that was seen.
	Unmatched []ExpectedEntry `json:"unmatched"`
}

// ExpectedEntry names an entry of that list.
type ExpectedEntry struct {
	// Position counts from 1. It is zero for an error in the file as a whole.
	Position int    `json:"position,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Error    string `json:"error,omitempty"`
}
