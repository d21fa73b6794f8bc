package render

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// maxEntries is how many of a node's entries are shown unless the page is wide.
const maxEntries = 12

// Why writes an explanation.
func (p *Page) Why(answer report.Why) {
	p.answer(answer.Answer)
	if answer.Verdict == report.Blocked {
		p.ledgerGaps(answer.Coverage)
	} else {
		p.Gaps(answer.Coverage)
	}
}

// Check writes the results, worst first. Those with nothing to say are only counted.
func (p *Page) Check(answer report.Check) {
	results := slices.Clone(answer.Results)
	slices.SortStableFunc(results, func(a, b report.Result) int { return a.Verdict.Rank() - b.Verdict.Rank() })
	var counts []string
	for _, alike := range fold(results, func(r report.Result) report.Verdict { return r.Verdict }) {
		counts = append(counts, fmt.Sprintf("%d %s", len(alike), alike[0].Verdict))
	}
	p.line(fmt.Sprintf("Checked %s: %s.", text.Count(len(results), "object"), strings.Join(counts, ", ")))
	for _, r := range results {
		if r.Verdict == report.VerdictFree && len(r.Nodes)+len(r.Notes) == 0 && !p.Wide {
			continue
		}
		p.space()
		p.line(fmt.Sprintf("== %s in %s", r.Object, r.Namespace))
		if r.Verdict == report.VerdictFree && !p.Wide {
			r.Nodes = slices.DeleteFunc(slices.Clone(r.Nodes), func(n report.NodeVerdict) bool {
				return n.Verdict == report.VerdictFree || n.Verdict == report.NotPorts
			})
		}
		p.answer(r.Answer)
	}
	p.ledgerGaps(answer.Coverage)
}

func (p *Page) answer(a report.Answer) {
	p.wrap("", "  ", a.Summary)
	nodes := slices.Clone(a.Nodes)
	slices.SortStableFunc(nodes, func(a, b report.NodeVerdict) int { return a.Verdict.Rank() - b.Verdict.Rank() })
	for i, n := range nodes {
		if n.Verdict == report.VerdictFree && a.Verdict != report.VerdictFree && len(n.Reasons) == 0 && !p.Wide {
			nodes[i].Entries = nil
		}
	}
	groups := fold(nodes, func(n report.NodeVerdict) string {
		if p.Wide {
			return n.Node
		}
		return outline(n)
	})
	p.space()
	for i, alike := range groups {
		if i == maxGroups && !p.Wide {
			p.line(fmt.Sprintf("  and %s, which -o wide lists", text.Count(len(slices.Concat(groups[i:]...)), "more node")))
			break
		}
		said := ""
		if alike[0].Verdict == a.Verdict && (len(groups) == 1 || i == 0 && groups[1][0].Verdict != a.Verdict) {
			said = a.Summary
		}
		p.nodes(alike, said, len(groups) == 1)
	}
	p.space()
	for _, note := range a.Notes {
		p.wrap("", "", note)
	}
	p.space()
	for _, fix := range a.Fixes {
		p.paragraph("Fix: ", fix)
	}
}

// nodes writes the evidence of the first of some like nodes, less what has been said of them.
func (p *Page) nodes(alike []report.NodeVerdict, said string, only bool) {
	n := alike[0]
	reasons := slices.DeleteFunc(slices.Clone(n.Reasons), func(reason string) bool { return strings.Contains(said, reason) })
	if only && len(reasons)+len(n.Entries) == 0 {
		return
	}
	heading := p.nodeList(names(alike, func(n report.NodeVerdict) string { return n.Node })) + ": " + string(n.Verdict)
	if len(alike) > 1 && len(n.Entries) > 0 {
		heading += ", all as on " + n.Node
	}
	p.paragraph("  ", heading)
	for _, reason := range reasons {
		p.paragraph("    - ", reason)
	}
	var rows [][]string
	for _, e := range n.Entries {
		if !p.Wide && e.Owner.Kind == report.OwnerPod {
			e.Owner.Container, e.Owner.Process, e.Owner.Service = "", "", ""
		}
		owner := withProcess(e)
		if e.Detail != "" {
			owner += ", " + e.Detail
		}
		rows = append(rows, []string{string(e.Ledger), place(e), string(e.State), owner})
	}
	if len(rows) > maxEntries && !p.Wide {
		defer p.line(fmt.Sprintf("    and %d more, which -o wide lists", len(rows)-maxEntries))
		rows = rows[:maxEntries]
	}
	p.table("    ", rows)
}

func place(e report.Entry) string {
	address := cmp.Or(e.Address, "*")
	if strings.Contains(address, ":") {
		address = "[" + address + "]"
	}
	return fmt.Sprintf("%s %s:%d", e.Protocol, address, e.Port)
}

// varying matches what differs between nodes that have the same story: times, counts of attempts,
// chains, and addresses with a port.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]+Z|\d+ times?\b|\b\d+[smhd] (?:ago|more)|CNI-DN-\w+|[\d.]{7,}:\d+|\[[\da-f:]+\]:\d+`)

// outline is the same for nodes that differ only in the names of their pods and in what varies.
func outline(n report.NodeVerdict) string {
	parts := []string{string(n.Verdict), stableNames(n.Holders)}
	reasons := strings.Join(n.Reasons, "\n")
	forget := func(o report.Owner) {
		if o.Kind == report.OwnerPod && o.Name != "" {
			reasons = strings.ReplaceAll(reasons, o.Namespace+"/"+o.Name, o.Stable())
		}
	}
	for _, holder := range n.Holders {
		forget(holder)
	}
	for _, e := range n.Entries {
		forget(e.Owner)
		reach := "one address"
		if e.Address == "" || e.Address == "0.0.0.0" || e.Address == "::" || strings.HasPrefix(e.Address, "127.") {
			reach = e.Address
		}
		parts = append(parts, fmt.Sprint(e.Ledger, e.State, keyOf(e), reach, e.Owner.Stable()))
	}
	return strings.Join(append(parts, varying.ReplaceAllString(reasons, "")), "\n")
}
