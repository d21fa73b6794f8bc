// Package explain answers why, check and free from the ledgers. It does no I/O: each question first
// gives a Plan, and is answered once the caller has made the plan's probes.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/ledger"
	"github.com/portdrift/portdrift/internal/object"
	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
	"github.com/portdrift/portdrift/internal/text"
)

// World is what a question is answered from.
type World struct {
	Now   time.Time
	Store *object.Store
	// Nodes are the selected ones, by name.
	Nodes []*object.Node
	// Input gives what is known of a node, with its probe.
	Input func(*object.Node) ledger.Input
}

// Plan is the probes that a question needs.
type Plan struct {
	Nodes []*object.Node
	Ports port.Ranges
}

// judgement is the verdict on one node, with what it adds to the whole answer.
type judgement struct {
	report.NodeVerdict
	// headline is the reason that decided the verdict.
	headline     string
	notes, fixes []string
	// excluded means that something other than ports keeps the pod off the node.
	excluded bool
}

func judge(node string) *judgement {
	return &judgement{NodeVerdict: report.NodeVerdict{
		Node: node, Verdict: report.VerdictFree,
		Causes: []report.Cause{}, Reasons: []string{}, Holders: []report.Owner{}, Entries: []report.Entry{},
	}}
}

// decide adds a reason, and takes its verdict if that outranks the present one.
func (j *judgement) decide(verdict report.Verdict, reason string) {
	if verdict.Rank() < j.Verdict.Rank() || verdict == j.Verdict && j.headline == "" {
		j.Verdict, j.headline = verdict, reason
	}
	j.mention(reason)
}

func (j *judgement) mention(reason string) { j.Reasons = appendNew(j.Reasons, reason) }

func (j *judgement) blame(cause report.Cause, holders ...report.Owner) {
	j.Causes, j.Holders = appendNew(j.Causes, cause), appendNew(j.Holders, holders...)
}

func (j *judgement) block(cause report.Cause, reason, fix string, holders ...report.Owner) {
	j.decide(report.Blocked, reason)
	j.blame(cause, holders...)
	j.fixes = appendNew(j.fixes, fix)
}

func (j *judgement) divert(cause report.Cause, reason, fix string) {
	j.decide(report.NotPorts, reason)
	j.blame(cause)
	j.fixes = appendNew(j.fixes, fix)
}

func (j *judgement) note(note string) { j.notes = appendNew(j.notes, note) }

func (j *judgement) has(cause report.Cause) bool { return slices.Contains(j.Causes, cause) }

// absorb adds another judgement of the same node.
func (j *judgement) absorb(other *judgement) {
	if other.headline != "" {
		j.decide(other.Verdict, other.headline)
	}
	j.Reasons, j.Causes = appendNew(j.Reasons, other.Reasons...), appendNew(j.Causes, other.Causes...)
	j.Holders, j.Entries = appendNew(j.Holders, other.Holders...), appendNew(j.Entries, other.Entries...)
	j.notes, j.fixes = appendNew(j.notes, other.notes...), appendNew(j.fixes, other.fixes...)
}

// doubt makes the verdict unknown, unless it is blocked, if any of the sources was not seen. For
// sockets, that takes a probe.
func (j *judgement) doubt(n *ledger.Node, sources ...port.Source) {
	var unseen []string
	for _, source := range sources {
		switch {
		case n.Object.Unsupported && source != port.SourceClaims:
			j.mention("this node can run no agent, so only claims were checked")
		case !n.Sees(source):
			unseen = append(unseen, string(source))
		case source == port.SourceSockets && (n.Probe == nil || n.Probe.Gap != ""):
			unseen = append(unseen, "connections")
		}
	}
	if len(unseen) > 0 && j.Verdict != report.Blocked {
		j.decide(report.Unknown, "its "+text.List(unseen, len(unseen))+" could not be seen")
	}
}

var allLedgers = []port.Source{port.SourceClaims, port.SourceSockets, port.SourceForwards}

// appendNew appends the items that are neither zero nor there already.
func appendNew[T comparable](list []T, items ...T) []T {
	var zero T
	for _, item := range items {
		if item != zero && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func withVerdict(judgements []*judgement, verdict report.Verdict) []*judgement {
	return where(judgements, func(j *judgement) bool { return j.Verdict == verdict })
}

// worst is the verdict that decides among the judgements, of which there must be one.
func worst(judgements []*judgement) report.Verdict {
	return slices.MinFunc(judgements, func(a, b *judgement) int { return a.Verdict.Rank() - b.Verdict.Rank() }).Verdict
}

func nodeNames(judgements []*judgement) string {
	var names []string
	for _, j := range judgements {
		names = append(names, j.Node)
	}
	slices.Sort(names)
	return text.List(names, 3)
}

// outcome is an answer in the making.
type outcome struct {
	verdict      report.Verdict
	summary      string
	notes, fixes []string
	nodes        []*judgement
}

// maxAdvice bounds the notes and the fixes that come from nodes, which differ in detail.
const maxAdvice = 3

// conclude takes the verdict of the worst of the deciding judgements, and their advice.
func conclude(all, deciding []*judgement, whenFree string) outcome {
	if len(deciding) == 0 {
		return outcome{verdict: report.Unknown, summary: "Unknown: there is no node to look at.", nodes: all}
	}
	o := outcome{verdict: worst(deciding), nodes: all}
	deciding = withVerdict(deciding, o.verdict)
	slices.SortStableFunc(deciding, func(a, b *judgement) int { return strings.Compare(a.Node, b.Node) })
	first := deciding[0]
	headline := first.headline
	if slices.ContainsFunc(deciding, func(j *judgement) bool { return j.headline != headline }) {
		headline = "on " + first.Node + ", " + headline
	}
	switch o.verdict {
	case report.Blocked:
		o.summary = fmt.Sprintf("Blocked on %s: %s.", nodeNames(deciding), headline)
	case report.Unknown:
		o.summary = fmt.Sprintf("Unknown on %s: %s.", nodeNames(deciding), headline)
	case report.NotPorts:
		o.summary = fmt.Sprintf("Not ports: on %s, %s.", first.Node, first.headline)
	default:
		o.summary = "Free: " + whenFree + "."
	}
	o.advise(deciding)
	return o
}

func (o *outcome) advise(from []*judgement) {
	for _, j := range from {
		if len(o.notes) < maxAdvice {
			o.notes = appendNew(o.notes, j.notes...)
		}
		if len(o.fixes) < maxAdvice {
			o.fixes = appendNew(o.fixes, j.fixes...)
		}
	}
}

// merge joins the outcomes for several pods, of which there must be one. The worst speaks.
func merge(outcomes []outcome) outcome {
	slices.SortStableFunc(outcomes, func(a, b outcome) int { return a.verdict.Rank() - b.verdict.Rank() })
	merged := outcome{verdict: outcomes[0].verdict, summary: outcomes[0].summary}
	byNode := map[string]*judgement{}
	advised := map[string]bool{}
	for _, o := range outcomes {
		// Pods with the same trouble need the same cure, and one of them will do to show it.
		if _, trouble, _ := strings.Cut(o.summary, ": "); o.verdict == merged.verdict && !advised[trouble] {
			advised[trouble] = true
			merged.advise([]*judgement{{notes: o.notes, fixes: o.fixes}})
		}
		for _, j := range o.nodes {
			if o.verdict == report.VerdictFree && merged.verdict != report.VerdictFree {
				// That another pod runs well would read as if it were said of the one that does not.
				j.Reasons, j.headline = slices.DeleteFunc(j.Reasons, func(reason string) bool { return reason == j.headline }), ""
			}
			if known := byNode[j.Node]; known != nil {
				known.absorb(j)
			} else {
				byNode[j.Node], merged.nodes = j, append(merged.nodes, j)
			}
		}
	}
	return merged
}

func (o outcome) answer() report.Answer {
	answer := report.Answer{
		Verdict: o.verdict, Summary: o.summary, Notes: append([]string{}, o.notes...), Fixes: append([]string{}, o.fixes...),
		Nodes: make([]report.NodeVerdict, len(o.nodes)),
	}
	for i, j := range o.nodes {
		answer.Nodes[i] = j.NodeVerdict
	}
	slices.SortFunc(answer.Nodes, func(a, b report.NodeVerdict) int { return strings.Compare(a.Node, b.Node) })
	return answer
}

// node returns a selected node, or nil.
func (w *World) node(name string) *object.Node {
	if at, found := slices.BinarySearchFunc(w.Nodes, name, func(n *object.Node, name string) int { return strings.Compare(n.Name, name) }); found {
		return w.Nodes[at]
	}
	return nil
}

func claimedPorts(claims []port.Claim) port.Ranges {
	var ports port.Ranges
	for _, claim := range claims {
		ports = append(ports, port.One(claim.Port))
	}
	return ports.Merged()
}

func claimNames(claims []port.Claim) string {
	var names []string
	for _, claim := range claims {
		names = appendNew(names, claim.String())
	}
	return text.List(names, 6)
}
