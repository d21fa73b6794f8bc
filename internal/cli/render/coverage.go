package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// maxGroups is how many kinds of gap, or of node, are shown unless the page is wide.
const maxGroups = 8

var sourceNames = map[port.Source]string{port.SourceAgent: "sockets and forwards", port.SourceBinds: "failed binds"}

// Gaps says what was not seen, with like gaps as one.
func (p *Page) Gaps(coverage report.Coverage) {
	p.space()
	groups := fold(coverage.Gaps, func(gap report.Gap) report.Gap {
		if gap.Code != "" {
			return report.Gap{Source: gap.Source, Code: gap.Code}
		}
		return report.Gap{Source: gap.Source, Reason: gap.Reason}
	})
	for i, gaps := range groups {
		if i == maxGroups && !p.Wide {
			p.line(fmt.Sprintf("Not seen: %d more kinds of gap, which -o wide lists.", len(groups)-i))
			break
		}
		what, named := sourceNames[gaps[0].Source]
		if !named {
			what = string(gaps[0].Source)
		}
		if gaps[0].Node != "" {
			what += " on " + p.nodeList(names(gaps, func(gap report.Gap) string { return gap.Node }))
		}
		p.wrap("Not seen: ", "  ", fmt.Sprintf("%s (%s).", what, strings.TrimSuffix(gaps[0].Reason, ".")))
	}
}

// ledgerGaps is Gaps for an answer on which failed binds do not bear.
func (p *Page) ledgerGaps(coverage report.Coverage) {
	coverage.Gaps = slices.DeleteFunc(slices.Clone(coverage.Gaps), func(gap report.Gap) bool { return gap.Source == port.SourceBinds })
	p.Gaps(coverage)
}

// Watching says how much a watch sees from now on.
func (p *Page) Watching(coverage report.Coverage) {
	p.line("Watching: " + reporting(coverage) + ".")
	p.written = false
	p.Gaps(coverage)
}

func reporting(coverage report.Coverage) string {
	s := fmt.Sprintf("%d of %s reporting", coverage.Reporting, text.Count(coverage.Nodes, "node"))
	if coverage.Unsupported > 0 {
		s += fmt.Sprintf(", %d unsupported", coverage.Unsupported)
	}
	return s
}
