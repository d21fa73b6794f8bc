package fleet

import (
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Overview is the state of the whole fleet at one moment.
type Overview struct {
	Started time.Time
	// ClaimsCurrent is false until the objects have been listed, and while they may be stale.
	ClaimsCurrent bool
	// Findings are the open ones of every severity, worst first.
	Findings []*report.Finding
	Nodes    []NodeStatus
	// Expected is nil where there is no list.
	Expected *report.ExpectedList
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

// Overview reads the whole state, with at most maxEntries of the ledgers' entries.
func (f *Fleet) Overview(maxEntries int) Overview {
	f.mu.RLock()
	defer f.mu.RUnlock()
	now, nodes := time.Now(), f.store.SortedNodes()
	o := Overview{Started: f.started, ClaimsCurrent: f.stale == "", Expected: f.expectedState(now)}
	o.Findings = f.openFindings(func(*report.Finding) bool { return true })
	total := 0
	for _, obj := range nodes {
		status, in := NodeStatus{Name: obj.Name, State: f.state(obj, now), Joined: obj.Created}, f.input(obj, now)
		for _, source := range sources {
			if in.Sees(source) {
				status.Up = append(status.Up, source)
			}
		}
		if n := f.nodes[obj.Name]; n != nil {
			status.Network, total = n.network, total+n.entries
			if l := n.speaker(now); l != nil {
				status.Usage = l.usage
			}
		}
		o.Nodes = append(o.Nodes, status)
	}
	for _, troubled := range []bool{true, false} {
		for _, obj := range nodes {
			if len(o.Entries) <= maxEntries {
				o.Entries = f.appendEntries(o.Entries, f.input(obj, now), troubled)
			}
		}
	}
	if len(o.Entries) > maxEntries {
		o.Entries, o.EntriesOmitted = o.Entries[:maxEntries], max(total, len(o.Entries))-maxEntries
	}
	return o
}

// appendEntries adds a node's ports that have a warning or worse, or else those that have none.
func (f *Fleet) appendEntries(entries []report.Entry, in ledger.Input, troubled bool) []report.Entry {
	var ports port.Ranges
	if n := f.nodes[in.Object.Name]; n != nil {
		for _, finding := range n.open {
			if finding.Severity != report.Info {
				ports = append(ports, port.One(finding.Port))
			}
		}
	}
	ledgers := ledger.JoinPorts(in, ports)
	if !troubled {
		ledgers = ledger.Join(in)
	}
	for _, p := range ledgers.Ports {
		if ports.Contains(p.Port) == troubled && chartedSize(ledgers, p) > 0 {
			entries = append(entries, ledgers.Entries(p)...)
		}
	}
	return entries
}

// chartedSize is the number of a port's entries, or zero for an ephemeral port that only sockets have.
func chartedSize(n *ledger.Node, p *ledger.Port) int {
	declared := len(p.Claims) + len(p.Forwards) + len(p.Exposures)
	if declared == 0 && n.Snapshot != nil && n.Snapshot.Network.IsEphemeral(p.Port) {
		return 0
	}
	return declared + len(p.Sockets)
}
