package render

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// level is how grave an annotation is, by SARIF's name.
type level string

const (
	levelError   level = "error"
	levelWarning level = "warning"
	levelNote    level = "note"
)

// rule is a kind of annotation.
type rule struct {
	id, description string
	level           level
}

var (
	ruleBlocked  = rule{"blocked", "A host port conflict is in the way of this object", levelError}
	ruleRisk     = rule{"risk", "This object may run into a host port conflict", levelWarning}
	ruleUnknown  = rule{"unknown", "A node that this object may use could not be seen", levelWarning}
	ruleGap      = rule{"gap", "Something that bears on host ports could not be checked", levelWarning}
	ruleNotPorts = rule{"not-ports", "Every node excludes this object, for another reason than ports", levelNote}
	ruleNote     = rule{"note", "Something is worth knowing about this object's host ports", levelNote}

	rules = []rule{ruleBlocked, ruleRisk, ruleUnknown, ruleGap, ruleNotPorts, ruleNote}
)

// annotation is what a pipeline shows beside a line. One without a file is about the whole run.
type annotation struct {
	rule
	file string
	line int
	// sentences are cleaned, and have no line breaks.
	sentences []string
}

func annotate(r rule, file string, line int, sentences ...string) annotation {
	a := annotation{rule: r, line: line}
	if file != "" {
		a.file = filepath.ToSlash(filepath.Clean(file))
	}
	for _, sentence := range sentences {
		a.sentences = append(a.sentences, text.Line(sentence))
	}
	return a
}

// annotations has one for each result with something to say, worst first, and then those of the gaps.
func annotations(answer report.Check) (all []annotation) {
	if len(answer.Results) == 0 {
		all = append(all, annotate(ruleNote, "", 0, nothingChecked(answer.Coverage)))
	}
	for _, r := range worstFirst(answer.Results) {
		kind, worthSaying := ruleOf(r)
		if !worthSaying {
			continue
		}
		sentences := slices.Concat([]string{subject(r) + ": " + r.Summary}, r.Notes)
		if unseen := r.UnknownNodes(); len(unseen) > 0 && r.Verdict == report.VerdictFree {
			nodes := names(unseen, func(n report.NodeVerdict) string { return n.Node })
			sentences = append(sentences, fmt.Sprintf("Not seen: %s, which it may use.", text.List(nodes, 3)))
		}
		for _, fix := range r.Fixes {
			sentences = append(sentences, "Fix: "+fix)
		}
		all = append(all, annotate(kind, r.File, r.Line, sentences...))
	}
	for _, gaps := range foldGaps(answer.Coverage.Without(port.SourceBinds).Gaps) {
		all = append(all, annotate(ruleGap, gaps[0].File, gaps[0].Line, "Not seen: "+Style{}.describeGaps(gaps)))
	}
	return all
}

func ruleOf(r report.Result) (_ rule, worthSaying bool) {
	switch {
	case r.Verdict == report.Blocked:
		return ruleBlocked, true
	case r.Risk != "":
		return ruleRisk, true
	case r.Verdict == report.Unknown || len(r.UnknownNodes()) > 0:
		return ruleUnknown, true
	case r.Verdict == report.NotPorts:
		return ruleNotPorts, true
	}
	return ruleNote, len(r.Notes) > 0
}
