package render

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/xeipuuv/gojsonschema"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func result(name string, verdict report.Verdict, line int) report.Result {
	return report.Result{
		Object: "Pod/" + name, Namespace: "apps", File: "./deploy/all.yaml", Line: line,
		Answer: report.Answer{Verdict: verdict, Summary: "It is " + name + "."},
	}
}

func everyKindOfResult() report.Check {
	noted, risky, blocked := result("noted", report.VerdictFree, 2), result("risky", report.VerdictFree, 3), result("blocked", report.Blocked, 4)
	noted.Notes, risky.Risk, blocked.Fixes = []string{"A note."}, "Risk: it may crash on n1.", []string{"Move it."}
	partly := result("partly", report.VerdictFree, 7)
	partly.File, partly.Nodes = "-", []report.NodeVerdict{{Node: "n2", Verdict: report.Unknown}}
	return report.Check{
		Results: []report.Result{
			result("free", report.VerdictFree, 1), noted, result("unknown", report.Unknown, 5), risky, blocked, result("tainted", report.NotPorts, 6), partly,
		},
		Coverage: report.Coverage{Gaps: []report.Gap{
			{Node: "n2", Source: port.SourceAgent, Reason: "silent"}, {Node: "n1", Source: port.SourceBinds, Reason: "off"},
			{Source: port.SourceClaims, Reason: "Game/a is unread", Code: "unread", File: "game.yaml", Line: 8},
			{Source: port.SourceClaims, Reason: "Game/b is unread", Code: "unread", File: "game.yaml", Line: 9},
		}},
	}
}

// oddText has names that would be markup if they were not escaped.
func oddText() report.Check {
	r := result("a", report.Blocked, 1)
	r.File, r.Summary = "a:b/50% #1,line=9?\n.yaml", "100%0A {0}\r\n::notice::x ##[group]\x1b [a\\](b)"
	absolute := result("b", report.Blocked, 1)
	absolute.File, absolute.Summary = "/srv/é.yaml", "[::1]:53"
	return report.Check{Results: []report.Result{r, absolute}}
}

func TestFirstLineStatesARisk(t *testing.T) {
	var out strings.Builder
	page := NewPage(&out, Style{})
	page.Check(everyKindOfResult())
	if err := page.Flush(); err != nil {
		t.Fatal(err)
	}
	const want = `Checked 7 objects: 1 blocked, 1 at risk, 1 unknown, 1 not-ports, 3 free. Risk for Pod/risky: it may
  crash on n1. The host ports of 2 objects could not be checked.

== Pod/blocked in apps (./deploy/all.yaml:4)
It is blocked.

Fix: Move it.

== Pod/risky in apps (./deploy/all.yaml:3)
It is risky.

== Pod/unknown`
	if !strings.HasPrefix(out.String(), want) {
		t.Errorf("got:\n%s", out.String())
	}
}

func TestGitHub(t *testing.T) {
	for want, answer := range map[string]report.Check{
		`::error file=deploy/all.yaml,line=4,title=portdrift blocked::Pod/blocked in apps: It is blocked.%0AFix: Move it.
::warning file=deploy/all.yaml,line=3,title=portdrift risk::Pod/risky in apps: It is risky.
::warning file=deploy/all.yaml,line=5,title=portdrift unknown::Pod/unknown in apps: It is unknown.
::notice file=deploy/all.yaml,line=6,title=portdrift not-ports::Pod/tainted in apps: It is tainted.
::notice file=deploy/all.yaml,line=2,title=portdrift note::Pod/noted in apps: It is noted.%0AA note.
::warning title=portdrift unknown::Pod/partly in apps: It is partly.%0ANot seen: n2, which it may use.%0AAt standard input, line 7.
::warning title=portdrift gap::Not seen: sockets and forwards on n2 (silent).
::warning file=game.yaml,line=8,title=portdrift gap::Not seen: claims in game.yaml:8 (Game/a is unread).
::warning file=game.yaml,line=9,title=portdrift gap::Not seen: claims in game.yaml:9 (Game/b is unread).
`: everyKindOfResult(),
		`::error file=a%3Ab/50%25 #1%2Cline=9??.yaml,line=1,title=portdrift blocked::Pod/a in apps: 100%250A {0} ::notice::x ## [group]? [a\](b)
::error file=/srv/é.yaml,line=1,title=portdrift blocked::Pod/b in apps: [::1]:53
`: oddText(),
	} {
		var got strings.Builder
		if err := GitHub(&got, answer); err != nil || got.String() != want {
			t.Errorf("%v\n%s", err, cmp.Diff(want, got.String()))
		}
	}
}

// officialSchema is OASIS's schema. go-sarif holds it in a constant that it does not export, and its own Validate would
// see only the fields that it has decoded.
func officialSchema(t *testing.T) *gojsonschema.Schema {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif").Output()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "schema.go"))
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(source), "`")
	if !strings.Contains(text, fmt.Sprintf(`"id": %q`, SARIF(report.Check{}, "").Schema)) {
		t.Fatal("the schema is not the one that the log names")
	}
	schema, err := gojsonschema.NewSchema(gojsonschema.NewStringLoader(strings.TrimSuffix(strings.TrimSpace(text), "`")))
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestSARIF(t *testing.T) {
	schema := officialSchema(t)
	for want, answer := range map[string]report.Check{
		`blocked error deploy/all.yaml:4 "Pod/blocked in apps: It is blocked.\nFix: Move it."
risk warning deploy/all.yaml:3 "Pod/risky in apps: It is risky."
unknown warning deploy/all.yaml:5 "Pod/unknown in apps: It is unknown."
not-ports note deploy/all.yaml:6 "Pod/tainted in apps: It is tainted."
note note deploy/all.yaml:2 "Pod/noted in apps: It is noted.\nA note."
unknown warning stdin:7 "Pod/partly in apps: It is partly.\nNot seen: n2, which it may use."
gap warning game.yaml:8 "Not seen: claims in game.yaml:8 (Game/a is unread)."
gap warning game.yaml:9 "Not seen: claims in game.yaml:9 (Game/b is unread)."
warning "Not seen: sockets and forwards on n2 (silent)."
`: everyKindOfResult(),
		`blocked error ./a:b/50%25%20%231,line=9%3F%0A.yaml:1 "Pod/a in apps: 100%0A {{0}} ::notice::x ## \\[group\\]? \\[a\\\\\\](b)"
blocked error file:///srv/%C3%A9.yaml:1 "Pod/b in apps: [::1]:53"
`: oddText(),
		`note "Nothing to check: read 1 Secret, and no workload or Service."
`: {Coverage: report.Coverage{Skipped: map[string]int{"Secret": 1}}},
		"": {Results: []report.Result{result("free", report.VerdictFree, 1)}},
	} {
		data, err := json.Marshal(SARIF(answer, "v1.2.3"))
		if err != nil {
			t.Fatal(err)
		}
		if verdict, err := schema.Validate(gojsonschema.NewBytesLoader(data)); err != nil || !verdict.Valid() {
			t.Fatalf("%v, %v in\n%s", err, verdict, data)
		}
		broken := strings.Replace(string(data), `"level":"error"`, `"level":"notice"`, 1)
		if verdict, err := schema.Validate(gojsonschema.NewStringLoader(broken)); err != nil || verdict.Valid() {
			t.Fatalf("the schema takes a wrong level: %v", err)
		}
		if got := describeSARIF(t, data); got != want {
			t.Error(cmp.Diff(want, got))
		}
	}
}

// describeSARIF gives a line for each result and notification, as another library reads them.
func describeSARIF(t *testing.T, data []byte) (lines string) {
	log, err := sarif.FromBytes(data)
	if err != nil {
		t.Fatal(err)
	}
	run := log.Runs[0]
	for _, r := range run.Results {
		at := r.Locations[0].PhysicalLocation
		if *run.Tool.Driver.Rules[r.RuleIndex].ID != *r.RuleID {
			t.Errorf("rule %d is not %s", r.RuleIndex, *r.RuleID)
		}
		lines += fmt.Sprintf("%s %s %s:%d %q\n", *r.RuleID, r.Level, *at.ArtifactLocation.URI, *at.Region.StartLine, *r.Message.Text)
	}
	for _, n := range run.Invocations[0].ToolExecutionNotifications {
		lines += fmt.Sprintf("%s %q\n", n.Level, *n.Message.Text)
	}
	return lines
}
