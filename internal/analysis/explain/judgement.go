package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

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
			unseen = append(unseen, "sockets that do not listen")
		}
	}
	if len(unseen) > 0 && j.Verdict != report.Blocked {
		j.decide(report.Unknown, "its "+text.List(unseen, len(unseen))+" could not be seen")
	}
}

var allLedgers = []port.Source{port.SourceClaims, port.SourceSockets, port.SourceForwards}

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
