package report

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Coverage says how much of the cluster an answer rests on.
type Coverage struct {
	Nodes       int `json:"nodes"`
	Reporting   int `json:"reporting"`
	Unsupported int `json:"unsupported"`
	// Since is when watching began. Nothing earlier is remembered.
	Since time.Time `json:"since"`
	Gaps  []Gap     `json:"gaps"`
}

// Gap is something that was not seen. Without a node, it concerns them all.
type Gap struct {
	Node   string      `json:"node,omitempty"`
	Source port.Source `json:"source"`
	Reason string      `json:"reason"`
	// Code is that of the reason. It is empty where the reason is an agent's own text, and for most errors.
	Code Code `json:"code,omitempty"`
	// Until is where history starts, in a gap of SourceHistory. It is zero where no history is kept.
	Until time.Time `json:"until,omitzero"`
}

// SourceHistory is the findings that have been resolved. It is no source of a node, so port.Sources
// leaves it out, and its gap hides no open finding.
const SourceHistory port.Source = "history"

// The sources that are read for one question, and so are no sources of a node either.
const (
	SourceFirewall  port.Source = "firewall"
	SourceFlows     port.Source = "flows"
	SourceEndpoints port.Source = "endpoints"
)

// Without returns the coverage less the gaps of a source.
func (c Coverage) Without(source port.Source) Coverage {
	c.Gaps = slices.DeleteFunc(slices.Clone(c.Gaps), func(gap Gap) bool { return gap.Source == source })
	return c
}

// Lacks reports whether any of the sources has a gap.
func (c Coverage) Lacks(sources ...port.Source) bool {
	return slices.ContainsFunc(c.Gaps, func(gap Gap) bool { return slices.Contains(sources, gap.Source) })
}

// HidesDrift reports whether a gap may hide a finding.
func (c Coverage) HidesDrift() bool {
	return c.Lacks(port.SourceAgent, port.SourceClaims, port.SourceSockets, port.SourceOwners, port.SourceForwards)
}

// NodeState says whether a node's agent reports.
type NodeState string

// The states of a node.
const (
	Reporting NodeState = "reporting"
	Silent    NodeState = "silent"
	// Unsupported nodes can run no agent.
	Unsupported NodeState = "unsupported"
)

// NodeStates lists every state of a node.
func NodeStates() []NodeState { return []NodeState{Reporting, Silent, Unsupported} }

// Covered returns the answer's coverage.
func (d Drift) Covered() Coverage { return d.Coverage }

// Covered returns the answer's coverage.
func (p Ports) Covered() Coverage { return p.Coverage }

// Covered returns the answer's coverage.
func (w Why) Covered() Coverage { return w.Coverage }

// Covered returns the answer's coverage.
func (c Check) Covered() Coverage { return c.Coverage }

// Covered returns the answer's coverage.
func (f Free) Covered() Coverage { return f.Coverage }

// Covered returns the answer's coverage.
func (c Changes) Covered() Coverage { return c.Coverage }
