package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// stdin is the file of an object that came through standard input.
const stdin = "-"

// Check writes the results, worst first. Those with nothing to say are only counted.
func (p *Page) Check(answer report.Check) {
	results := worstFirst(answer.Results)
	if len(results) == 0 {
		p.wrap("", "  ", nothingChecked(answer.Coverage))
	} else {
		p.wrap("", "  ", checkHeadline(results, answer.Coverage))
	}
	for _, r := range results {
		if r.Verdict == report.VerdictFree && r.Risk == "" && len(r.Nodes)+len(r.Notes) == 0 && !p.Wide {
			continue
		}
		p.space()
		p.line(fmt.Sprintf("== %s (%s)", subject(r), position(r.File, r.Line)))
		if r.Verdict == report.VerdictFree && !p.Wide {
			r.Nodes = slices.DeleteFunc(slices.Clone(r.Nodes), func(n report.NodeVerdict) bool {
				return n.Verdict == report.VerdictFree || n.Verdict == report.NotPorts
			})
		}
		p.answer(r.Answer)
	}
	p.ledgerGaps(answer.Coverage)
}

func atRisk(r report.Result) bool { return r.Risk != "" && r.Verdict != report.Blocked }

// standing is what a result is counted as.
func standing(r report.Result) string {
	if atRisk(r) {
		return "at risk"
	}
	return string(r.Verdict)
}

func worstFirst(results []report.Result) []report.Result {
	rank := func(r report.Result) int {
		if atRisk(r) {
			return 2*report.Blocked.Rank() + 1
		}
		return 2 * r.Verdict.Rank()
	}
	return slices.SortedStableFunc(slices.Values(results), func(a, b report.Result) int { return rank(a) - rank(b) })
}

// checkHeadline counts the results, which are sorted, and states the first risk.
func checkHeadline(results []report.Result, coverage report.Coverage) string {
	var counts []string
	for _, alike := range fold(results, standing) {
		counts = append(counts, fmt.Sprintf("%d %s", len(alike), standing(alike[0])))
	}
	headline := fmt.Sprintf("Checked %s: %s.", text.Count(len(results), "object"), strings.Join(counts, ", "))
	if at := slices.IndexFunc(results, func(r report.Result) bool { return r.Risk != "" }); at >= 0 {
		headline += fmt.Sprintf(" Risk for %s: %s", results[at].Object, strings.TrimPrefix(results[at].Risk, "Risk: "))
	}
	if unread := countUnread(coverage); unread > 0 {
		headline += fmt.Sprintf(" The host ports of %s could not be checked.", text.Count(unread, "object"))
	}
	return headline
}

// nothingChecked says what was read, for input with no workload or Service.
func nothingChecked(coverage report.Coverage) string {
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(coverage.Skipped)) {
		kinds = append(kinds, fmt.Sprintf("%d %s", coverage.Skipped[kind], kind))
	}
	unread := countUnread(coverage)
	if unread == 0 {
		return fmt.Sprintf("Nothing to check: read %s, and no workload or Service.", text.List(kinds, len(kinds)))
	}
	kinds = slices.Insert(kinds, 0, text.Count(unread, "object")+" whose host ports could not be checked")
	return fmt.Sprintf("Nothing was checked: read %s.", text.List(kinds, len(kinds)))
}

func countUnread(coverage report.Coverage) (count int) {
	for _, gap := range coverage.Gaps {
		if gap.File != "" {
			count++
		}
	}
	return count
}

func subject(r report.Result) string { return r.Object + " in " + r.Namespace }

func position(file string, line int) string {
	if file == stdin {
		return fmt.Sprint("standard input, line ", line)
	}
	return fmt.Sprintf("%s:%d", file, line)
}
