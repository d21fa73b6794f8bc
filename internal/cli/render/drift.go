package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// likeness is what findings share when they are one cause on several nodes.
type likeness struct {
	kind             report.Kind
	severity         report.Severity
	key              port.Key
	subject, holders string
	resolved         bool
}

func likenessOf(f *report.Finding) likeness {
	key := f.Key()
	if f.Range != nil {
		// A range that is bound on demand has other ends on each node.
		key.Port = 0
	}
	return likeness{f.Kind, f.Severity, key, f.Subject.Stable(), stableNames(f.Holders), f.Resolved()}
}

func stableNames(owners []report.Owner) string {
	return strings.Join(names(owners, report.Owner.Stable), ", ")
}

func nodesOf(findings []*report.Finding) []string {
	return names(findings, func(f *report.Finding) string { return f.Node })
}

// Drift writes the findings.
func (p *Page) Drift(answer report.Drift) {
	groups := fold(answer.Findings, likenessOf)
	p.headline(groups, answer.Coverage)
	p.space()
	if p.Wide {
		p.findingTable(answer.Findings)
	} else {
		p.findingGroups(groups)
	}
	p.expectedList(answer.Expected, answer.Coverage)
	p.Gaps(answer.Coverage)
}

func (p *Page) findingGroups(groups [][]*report.Finding) {
	accepted := [][]string{{"INFO", "PORT", "NODE", "OWNER"}}
	for _, group := range groups {
		f, nodes := group[0], nodesOf(group)
		if f.Expected != "" && !f.Resolved() {
			accepted = append(accepted, []string{string(f.Kind), f.Place(), shortList(nodes), fmt.Sprintf("%s (%s)", f.Subject.Stable(), f.Expected)})
			continue
		}
		p.space()
		p.wrap(fmt.Sprintf("%-8s  %s  %s  ", status(f), f.Kind, f.Place()), "  ", "on "+p.nodeList(nodes)+p.lifetime(group))
		if len(nodes) > 1 {
			p.paragraph("  ", "On "+f.Node+", "+f.Summary)
		} else {
			p.paragraph("  ", f.Summary)
		}
		if !f.Resolved() && f.Fix != "" {
			p.paragraph("  Fix: ", f.Fix)
		}
	}
	if len(accepted) > 1 {
		p.space()
		p.table("", accepted)
	}
}

func status(f *report.Finding) string {
	if f.Resolved() {
		return "resolved"
	}
	return string(f.Severity)
}

// lifetime is the end of a finding's first line.
func (p *Page) lifetime(group []*report.Finding) (s string) {
	f := group[0]
	since := slices.MinFunc(group, func(a, b *report.Finding) int { return a.Since.Compare(b.Since) }).Since
	if f.Confidence == report.Likely {
		s = ", likely"
	}
	switch age := p.Now.Sub(since); {
	case f.Resolved():
		return fmt.Sprintf("%s, was %s for %s until %s ago", s, f.Severity, text.Age(f.ResolvedAt.Sub(f.Since)), text.Age(p.Now.Sub(f.ResolvedAt)))
	case age < 2*time.Second:
		// A finding of this very run has no age to speak of.
		return s
	default:
		return s + ", for " + text.Age(age)
	}
}

func (p *Page) findingTable(findings []*report.Finding) {
	if len(findings) == 0 {
		return
	}
	rows := [][]string{{"SEVERITY", "KIND", "NODE", "PORT", "ADDRESS", "SUBJECT", "HOLDERS", "CONFIDENCE", "SINCE", "RESOLVED", "ID", "SUMMARY"}}
	for _, f := range findings {
		resolved := "-"
		if f.Resolved() {
			resolved = text.Time(f.ResolvedAt)
		}
		rows = append(rows, []string{
			string(f.Severity), string(f.Kind), f.Node, f.Place(), cmp.Or(f.Address, "*"), f.Subject.Stable(),
			cmp.Or(stableNames(f.Holders), "-"), string(f.Confidence), text.Time(f.Since), resolved, f.ID, f.Summary,
		})
	}
	p.table("", rows)
}

// Change writes one step in a finding's life.
func (p *Page) Change(change report.Change) {
	f := change.Finding
	at := cmp.Or(f.ResolvedAt, p.Now)
	if change.Kind == report.Opened {
		at = f.Since
	}
	p.wrap(fmt.Sprintf("%s  %-8s  %s  %s  ", text.Time(at), change.Kind, f.Severity, f.Kind), "  ", fmt.Sprintf("%s on %s", f.Place(), f.Node))
	p.paragraph("  ", f.Summary)
}

// shortList fits names into a table's cell: all of them where there is room, and otherwise the first
// with a count of the others.
func shortList(names []string) string {
	const room = 24
	if all := strings.Join(names, ","); len(names) < 2 || length(all) <= room {
		return all
	}
	return fmt.Sprintf("%s +%d", names[0], len(names)-1)
}
