package fleet

import (
	"maps"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// openFindings returns those that are wanted, in the order of report.WorstFirst. A large cluster has
// a hundred thousand, and comparing the findings themselves would take most of an answer's time.
func (f *Fleet) openFindings(wanted func(*report.Finding) bool) []*report.Finding {
	// A class is the findings that differ, as far as the order goes, only in their node and id.
	type class struct {
		severity report.Severity
		key      port.Key
	}
	classes, total := map[class][]*report.Finding{}, 0
	for _, name := range slices.Sorted(maps.Keys(f.nodes)) {
		for _, finding := range f.nodes[name].open {
			if !wanted(finding) {
				continue
			}
			c := class{finding.Severity, finding.Key()}
			list := append(classes[c], finding)
			for at := len(list) - 1; at > 0 && list[at-1].Node == name && list[at-1].ID > finding.ID; at-- {
				list[at], list[at-1] = list[at-1], finding
			}
			classes[c], total = list, total+1
		}
	}
	findings := make([]*report.Finding, 0, total)
	for _, list := range slices.SortedFunc(maps.Values(classes), func(a, b []*report.Finding) int { return report.WorstFirst(a[0], b[0]) }) {
		findings = append(findings, list...)
	}
	return findings
}
