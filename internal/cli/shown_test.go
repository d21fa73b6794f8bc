package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func TestAResetShowsOnlyWhatIsNew(t *testing.T) {
	now := time.Now().Add(time.Minute)
	open := func(id string, severity report.Severity) *report.Finding {
		return &report.Finding{ID: id, Node: "n1", Port: uint16(id[0]), Severity: severity, Since: now}
	}
	ended := func(id string, after time.Duration) *report.Finding {
		f := open(id, report.Warning)
		f.ResolvedAt = now.Add(after)
		return f
	}
	a, b, c := open("a", report.Warning), open("b", report.Warning), open("c", report.Warning)
	first, restarted := report.Coverage{Since: now.Add(-time.Hour)}, report.Coverage{Since: now}
	unseen := report.Coverage{Since: now, Gaps: []report.Gap{{Node: "n1", Source: port.SourceAgent}}}
	var shown shownFindings
	for i, step := range []struct {
		coverage report.Coverage
		findings []*report.Finding
		want     string
	}{
		{first, []*report.Finding{a, b}, "opened a, opened b"},
		{first, []*report.Finding{a, b, ended("before", -time.Hour)}, ""},
		{first, []*report.Finding{open("a", report.Critical), c}, "changed a, opened c, superseded b"},
		{first, []*report.Finding{c, ended("a", time.Second)}, "resolved a"},
		{first, []*report.Finding{c, ended("brief", 2*time.Second), ended("a", time.Second)}, "resolved brief"},
		{first, []*report.Finding{a, c, ended("a", time.Second)}, "opened a"},
		{unseen, nil, ""},
		{restarted, []*report.Finding{a}, "resolved c"},
		{report.Coverage{Since: now.Add(time.Hour)}, []*report.Finding{open("another", report.Critical)}, "opened another, superseded a"},
	} {
		var got []string
		for _, change := range shown.news(report.Drift{Findings: step.findings, Coverage: step.coverage}.AsChanges()) {
			got = append(got, string(change.Kind)+" "+change.Finding.ID)
		}
		if strings.Join(got, ", ") != step.want {
			t.Errorf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}
