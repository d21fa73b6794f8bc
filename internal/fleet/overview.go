package fleet

import (
	"time"

	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
)

// Overview is the state of the whole fleet at one moment.
type Overview struct {
	Started time.Time
	// ClaimsCurrent is false until the objects have been listed, and while they may be stale.
	ClaimsCurrent bool
	// Findings are the open ones of every severity, worst first.
	Findings []*report.Finding
	Nodes    []NodeStatus
	// Entries are the ledgers without sockets on ephemeral ports that nobody declares. Ports
	// that have a finding come first. EntriesOmitted counts those past the limit.
	Entries        []report.Entry
	EntriesOmitted int
}

// NodeStatus is the health of one node's reporting.
type NodeStatus struct {
	Name   string
	State  report.NodeState
	Joined time.Time
	// Up lists the sources that are read in full, of all six.
	Up []port.Source
	// Usage is zero unless the node is reporting.
	Usage port.Usage
	// Network is from the node's last snapshot, if it has sent one.
	Network port.Network
}
