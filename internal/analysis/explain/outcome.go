package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
)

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
	headline := commonHeadline(deciding)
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

// commonHeadline is what is true of all the judgements, or else says which one it is about.
func commonHeadline(judgements []*judgement) string {
	for _, word := range []func(*judgement) string{func(j *judgement) string { return j.headline }, byWorkload} {
		headline := word(judgements[0])
		if !slices.ContainsFunc(judgements, func(j *judgement) bool { return word(j) != headline }) {
			return headline
		}
	}
	return "on " + judgements[0].Node + ", " + judgements[0].headline
}

// byWorkload is the headline with workloads in place of the holders' pods, which differ on each node.
func byWorkload(j *judgement) string {
	headline := j.headline
	for _, holder := range j.Holders {
		if holder.Workload != "" && holder.Name != "" && holder.Service == "" {
			pod, workload := holder.String(), holder.Workload+" in "+holder.Namespace
			headline = strings.ReplaceAll(strings.ReplaceAll(headline, pod+" of "+holder.Workload, workload), pod, workload)
		}
	}
	return headline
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
