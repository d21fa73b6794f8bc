package report

import "github.com/portdrift/portdrift/internal/model/port"

// Path is the way of a new connection from outside a node.
type Path struct {
	Protocol port.Protocol `json:"protocol"`
	Address  string        `json:"address"`
	Port     uint16        `json:"port"`
	Result   PathResult    `json:"result"`
	Steps    []Step        `json:"steps"`
}

// PathResult is what becomes of the connections, on a whole path or at one step.
type PathResult string

// The results. A step that lets all connections go on has Passed.
const (
	Passed    PathResult = "passed"
	Delivered PathResult = "delivered"
	Lost      PathResult = "lost"
	// Taken means that they are delivered, but to someone else than the one that they are meant for.
	Taken PathResult = "taken"
	// Refused means that nothing is there for them.
	Refused PathResult = "refused"
	// Limited means that it depends on the source, and PartlyLost that it depends on chance or on an earlier flow.
	Limited    PathResult = "limited"
	PartlyLost PathResult = "partly-lost"
	Undecided  PathResult = "undecided"
)

// StepKind says which part of the way a step is.
type StepKind string

// The kinds of step.
const (
	StepArrival  StepKind = "arrival"
	StepNAT      StepKind = "nat"
	StepService  StepKind = "service"
	StepRoute    StepKind = "route"
	StepFirewall StepKind = "firewall"
	StepSocket   StepKind = "socket"
	StepPod      StepKind = "pod"
	StepFlows    StepKind = "flows"
)

// Step is one line of a path.
type Step struct {
	Kind   StepKind   `json:"step"`
	Result PathResult `json:"result"`
	Text   string     `json:"text"`
	// Rule is the one that decides the step, if any does.
	Rule *Rule `json:"rule,omitempty"`
}

// Rule is a port.Rule.
type Rule struct {
	Store   port.Store  `json:"store"`
	Table   string      `json:"table,omitempty"`
	Chain   string      `json:"chain,omitempty"`
	Number  uint64      `json:"number,omitempty"`
	Writer  port.Writer `json:"writer,omitempty"`
	Comment string      `json:"comment,omitempty"`
}
