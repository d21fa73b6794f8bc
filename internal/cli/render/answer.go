package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// maxEntries is how many of a node's entries, and of its reasons, are shown unless the page is wide.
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

func (p *Page) answer(a report.Answer) {
	p.wrap("", "  ", a.Summary)
	nodes := slices.Clone(a.Nodes)
	slices.SortStableFunc(nodes, func(a, b report.NodeVerdict) int { return rank(a) - rank(b) })
	others := slices.DeleteFunc(slices.Clone(nodes), func(n report.NodeVerdict) bool { return n.Leads })
	nodes = append(slices.DeleteFunc(nodes, func(n report.NodeVerdict) bool { return !n.Leads }), others...)
	for i, n := range nodes {
		if n.Verdict == report.VerdictFree && a.Verdict != report.VerdictFree && len(n.Reasons) == 0 && !p.Wide {
			nodes[i].Entries, nodes[i].Paths = nil, nil
		}
	}
	groups := fold(nodes, func(n report.NodeVerdict) string {
		if p.Wide || n.Group == 0 {
			return n.Node
		}
		return fmt.Sprint("group ", n.Group)
	})
	p.space()
	for i, alike := range groups {
		if i == maxGroups && !p.Wide {
			p.line(fmt.Sprintf("  and %s, which -o wide lists", text.Count(len(slices.Concat(groups[i:]...)), "more node")))
			break
		}
		decides := i == 0 && alike[0].Verdict == a.Verdict && (len(groups) == 1 || rank(groups[1][0]) != rank(alike[0]))
		p.nodes(alike, decides, len(groups) == 1)
	}
	p.space()
	for _, note := range a.Notes {
		p.wrap("", "", note)
	}
	if a.NotExamined != "" {
		p.wrap("", "  ", a.NotExamined)
	}
	p.space()
	for _, fix := range a.Fixes {
		p.paragraph("Fix: ", fix)
	}
}

// rank puts a port that is merely in use after one on which something is wrong.
func rank(n report.NodeVerdict) int {
	if n.InUse {
		return 2*n.Verdict.Rank() + 1
	}
	return 2 * n.Verdict.Rank()
}

func verdictOf(n report.NodeVerdict) string {
	if n.InUse {
		return "in use"
	}
	return string(n.Verdict)
}

// nodes writes the evidence of the first of some like nodes. Where they alone decide the answer, it leaves
// out the reason that the summary gives.
func (p *Page) nodes(alike []report.NodeVerdict, decides, only bool) {
	n := alike[0]
	reasons := n.Reasons
	if decides && n.InSummary && len(reasons) > 0 {
		reasons = reasons[1:]
	}
	if only && len(reasons)+len(n.Entries)+len(n.Paths) == 0 {
		return
	}
	heading := p.nodeList(names(alike, func(n report.NodeVerdict) string { return n.Node })) + ": " + verdictOf(n)
	if len(alike) > 1 && len(n.Entries)+len(n.Paths) > 0 {
		heading += ", all as on " + n.Node
	}
	p.paragraph("  ", heading)
	for i, reason := range reasons {
		if i == maxEntries && !p.Wide {
			p.line(fmt.Sprintf("    - and %d more, which -o wide lists", len(reasons)-i))
			break
		}
		p.paragraph("    - ", reason)
	}
	p.paths(n.Paths)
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
