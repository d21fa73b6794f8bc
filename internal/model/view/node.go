package view

import (
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Node is a view with one node looked up.
type Node struct {
	*View
	Object *object.Node
	// Pods are those bound to the node, finished ones included.
	Pods []*object.Pod
	// ClaimsKnown is false where the pods may be missing or out of date.
	ClaimsKnown bool
	// Report is nil if no agent has ever reported.
	Report *Report
	// Agent is the active one. It is zero, and so has no Snapshot, while the node is silent.
	Agent
	// Past is nil while the node is silent, and Probe where none was made.
	Past  *Past
	Probe *Probe
}

// Node looks a node up.
func (v *View) Node(node *object.Node) Node {
	n := Node{
		View: v, Object: node, Pods: v.Objects.PodsOn(node.Name), ClaimsKnown: v.Stale == "" && !node.KubeletSilent,
		Report: v.Reports.Get(node.Name),
	}
	if active := n.Report.ActiveAgent(v.Now); active >= 0 {
		n.Agent, n.Past, n.Probe = n.Report.Agents[active], n.Report.Past, v.Probes[node.Name]
		if v.Unprobed && len(n.Snapshot.Unlisted) == 0 {
			n.Probe = assumedProbe
		}
	}
	return n
}

// assumedProbe confirms a snapshot, and adds nothing to it.
var assumedProbe = &Probe{Answered: true, Ports: port.SetOf(port.All)}

// State says whether the node's agent reports.
func (n *Node) State() report.NodeState {
	switch {
	case n.Snapshot != nil:
		return report.Reporting
	case n.Object.Unsupported:
		return report.Unsupported
	default:
		return report.Silent
	}
}

// Sees reports whether all the sources are read in full.
func (n *Node) Sees(sources ...port.Source) bool {
	for _, source := range sources {
		seen := n.Snapshot.Has(source)
		switch source {
		case port.SourceClaims:
			seen = n.ClaimsKnown
		case port.SourceAgent:
			seen = n.Snapshot != nil
		}
		if !seen {
			return false
		}
	}
	return true
}

// Probed reports whether the agent has answered a probe of all these ports, which also proves that
// its snapshot is current.
func (n *Node) Probed(ports port.Set) bool {
	return n.Probe != nil && n.Probe.Answered && n.Probe.Ports.Covers(ports)
}

// IsEphemeral reports whether the node's kernel is known to give the port to outgoing connections.
func (n *Node) IsEphemeral(number uint16) bool {
	return n.Snapshot != nil && n.Snapshot.Network.IsEphemeral(number)
}

// SawBinds reports whether the agent would know of a failed bind by the container, in the node's own network.
func (n *Node) SawBinds(c *object.Container) bool {
	return n.Sees(port.SourceBinds) && c.RanSince(n.Snapshot.BindsSince, n.Now)
}
