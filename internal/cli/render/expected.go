package render

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// expectedList says which entries of the chart value expected are of no use. The list may be nil.
func (p *Page) expectedList(list *report.ExpectedList, coverage report.Coverage) {
	if list == nil {
		return
	}
	p.space()
	for _, bad := range list.Invalid {
		if bad.Position == 0 {
			p.wrap("", "  ", fmt.Sprintf("The expected list cannot be read (%s). In force from before: %d.", bad.Error, list.Entries))
		} else {
			p.wrap("", "  ", fmt.Sprintf("Expected %s is ignored: %s.", entryName(bad), bad.Error))
		}
	}
	where := ""
	if coverage.HidesDrift() {
		where = " in what could be seen"
	}
	for i, unused := range list.Unmatched {
		if i == maxGroups && !p.Wide {
			p.line(fmt.Sprintf("And %d more, which -o wide lists.", len(list.Unmatched)-i))
			break
		}
		p.wrap("", "  ", fmt.Sprintf("Expected %s matches nothing%s.", entryName(unused), where))
	}
}

func entryName(entry report.ExpectedEntry) string {
	if entry.Reason == "" {
		return fmt.Sprint("entry ", entry.Position)
	}
	return fmt.Sprintf("entry %d (%q)", entry.Position, text.Clip(entry.Reason, 80))
}

// AboutEntries says what the entries of -o expected leave out, and whether they take any port for a random one.
func (p *Page) AboutEntries(answer report.Drift, ephemeral bool) {
	critical := slices.DeleteFunc(slices.Clone(answer.Findings), func(f *report.Finding) bool { return f.Resolved() || f.Severity != report.Critical })
	if len(critical) > 0 {
		what := names(critical, func(f *report.Finding) string { return fmt.Sprintf("%s on %s", f.Kind, f.Key()) })
		p.wrap("", "  ", fmt.Sprintf("Left out: %s (%s), since an entry would mute a live outage. `portdrift drift` has the fix.",
			text.Count(len(critical), "critical finding"), text.List(what, 3)))
	}
	if ephemeral {
		p.wrap("", "  ", "`ephemeral` stands for a port that looks chosen at random. If its owner always has the same, write that number.")
	}
	if answer.Expected != nil && answer.Expected.Entries > 0 {
		p.wrap("", "  ", fmt.Sprintf("Add these to the list that is in force (entries: %d). What that accepts is not printed again.", answer.Expected.Entries))
	}
	p.expectedList(answer.Expected, answer.Coverage)
	p.Gaps(answer.Coverage)
}
