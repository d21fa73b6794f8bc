package explain_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/analysis/explain"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

func checkAll(selected view.Selection, q query.Check) []report.Result {
	return slices.Collect(explain.Check(selected, q))
}

// brief is the verdict, and then that of each node with its causes.
func brief(a report.Answer) string {
	parts := []string{string(a.Verdict)}
	for _, n := range a.Nodes {
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s %s%v", n.Node, n.Verdict, n.Causes), "[]"))
	}
	return strings.Join(parts, ", ")
}

// expect compares an answer with a brief, and looks for phrases in its sentences.
func expect(t *testing.T, a report.Answer, want string, says []string) {
	t.Helper()
	sentences := slices.Concat([]string{a.Summary}, a.Notes, a.Fixes)
	for _, n := range a.Nodes {
		sentences = append(sentences, n.Reasons...)
	}
	prose := strings.Join(sentences, "\n")
	if got := brief(a); got != want || strings.Contains(prose, wording.Missing) {
		t.Errorf("got  %s\nwant %s\n%s", got, want, prose)
	}
	for _, phrase := range says {
		if !strings.Contains(prose, phrase) {
			t.Errorf("no %q in:\n%s", phrase, prose)
		}
	}
}

func says(phrases ...string) []string { return phrases }
