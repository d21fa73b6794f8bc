package server

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/portdrift/portdrift/internal/analysis/expected"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

func TestBadAndUnmatchedEntriesAreReported(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		want := report.ExpectedList{
			Entries: 2, Invalid: []report.ExpectedEntry{{Position: 2, Reason: "typo", Error: `unknown field "port"`}}, Unmatched: []report.ExpectedEntry{},
		}
		check := func(when string, q query.Drift, unmatched ...report.ExpectedEntry) {
			t.Helper()
			want.Unmatched = append([]report.ExpectedEntry{}, unmatched...)
			if diff := gocmp.Diff(&want, s.drift(q).Expected); diff != "" {
				t.Errorf("%s (-want +got):\n%s", when, diff)
			}
		}
		if list := s.drift(query.Drift{}).Expected; list != nil {
			t.Errorf("with no list, got %+v", list)
		}
		file := must(expected.Parse([]byte("[{reason: ours, ports: [9102]}, {reason: typo, port: 1}, {reason: retired, ports: [9103]}]")))
		s.SetExpected(file)
		s.wait(2 * grace)
		check("before any agent has reported", query.Drift{})

		a := s.join("a", stage.Socket("0.0.0.0:9102", stage.Unit("backup")))
		s.wait(soon)
		ours, retired := report.ExpectedEntry{Position: 1, Reason: "ours"}, report.ExpectedEntry{Position: 3, Reason: "retired"}
		check("while the finding is within its grace", query.Drift{}, retired)
		check("about one node", query.Drift{Scope: query.Scope{Nodes: []string{"a"}}})
		s.wait(2 * grace)
		if findings := s.drift(query.Drift{All: true}).Findings; len(findings) != 1 || findings[0].Expected != "ours" {
			t.Errorf("the good entry is not in force: %+v", findings)
		}
		s.SetExpected(file)
		s.wait(soon)
		check("after the same list was loaded again", query.Drift{}, retired)
		a.holds()
		s.wait(grace)
		check("once the daemon has gone", query.Drift{}, ours, retired)
	})
}

func TestWhatIsInForceAsTheFileChanges(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		path := filepath.Join(t.TempDir(), "expected.yaml")
		go s.WatchExpected(t.Context(), path)
		for _, step := range []struct {
			content          string
			entries, invalid int
		}{{"- reason: a\n- ports: [1]", 1, 1}, {"- reason: a\n- reason: b", 2, 0}, {"expeted: [{", 2, 1}, {"[]", 0, 0}} {
			s.wait(0)
			if err := os.WriteFile(path, []byte(step.content), 0o600); err != nil {
				t.Fatal(err)
			}
			s.wait(2*time.Second + soon)
			list := cmp.Or(s.drift(query.Drift{}).Expected, &report.ExpectedList{})
			if list.Entries != step.entries || len(list.Invalid) != step.invalid {
				t.Errorf("after %q, got %+v", step.content, list)
			}
		}
	})
}
