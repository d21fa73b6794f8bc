package expected

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
)

func backup() *report.Finding {
	return &report.Finding{
		Kind: report.UndeclaredBind, Severity: report.Warning, Protocol: port.TCP, Port: 9102,
		Subject: report.Owner{Kind: report.OwnerUnit, Name: "backup.service", Unit: "backup.service", PID: 7},
	}
}

func TestEveryGivenFieldMustMatch(t *testing.T) {
	for fields, want := range map[string]bool{
		"":                                true,
		"ports: [9100-9110]":              true,
		"ports: [9103]":                   false,
		"protocol: tcp, ports: [1, 9102]": true,
		"protocol: UDP, ports: [9102]":    false,
		"owner: {unit: backup.service}":   true,
		"owner: {unit: other.service}":    false,
		"kinds: [BindConflict]":           false,
		"nodeSelector: {role: storage}":   true,
		"nodeSelector: {role: edge}":      false,
	} {
		list, err := Parse([]byte("- {reason: ours, " + fields + "}"))
		if got := list.Reason(backup(), map[string]string{"role": "storage"}) == "ours"; err != nil || got != want {
			t.Errorf("%q: accepted is %t, want %t (%v)", fields, got, want, err)
		}
	}
}

func TestBadEntryIsRefusedWithItsPosition(t *testing.T) {
	for entry, cause := range map[string]string{
		"{ports: [1]}":                      "no reason",
		"{reason: x, port: 80}":             `unknown field "port"`,
		"{reason: x, owner: {units: a}}":    `unknown field "units"`,
		"{reason: x, owner: {}}":            "is empty",
		"{reason: x, ports: [70000]}":       "1 to 65535",
		"{reason: x, ports: [9-1]}":         "ends before",
		"{reason: x, kinds: [Undeclared]}":  "is not one of",
		"{reason: x, protocol: icmp}":       "TCP, UDP or SCTP",
		"{reason: x, owner: {workload: a}}": "Kind/name",
	} {
		list, err := Parse([]byte("- reason: fine\n- " + entry))
		if list != nil || err == nil || !strings.HasPrefix(err.Error(), "entry 2 (line 2): ") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want entry 2 refused for %q", entry, err, cause)
		}
	}
}

func TestPrintedEntriesAcceptTheirFindingsAlone(t *testing.T) {
	pod := backup()
	pod.Kind, pod.Subject = report.UnboundClaim, report.Owner{Kind: report.OwnerPod, Namespace: "db", Name: "pg-0", Workload: "StatefulSet/pg"}
	odd := backup()
	odd.Subject = report.Owner{Kind: report.OwnerProcess, Name: "a: [b]\n#", Process: "a: [b]\n#"}
	var printed bytes.Buffer
	if err := For([]*report.Finding{backup(), pod, odd}).Write(&printed); err != nil {
		t.Fatal(err)
	}
	list, err := Parse(printed.Bytes())
	pod.Subject.Name = "pg-1"
	other := backup()
	other.Port++
	if err != nil || list.Reason(backup(), nil) == "" || list.Reason(pod, nil) == "" || list.Reason(odd, nil) == "" || list.Reason(other, nil) != "" {
		t.Errorf("these entries accept too little or too much (%v):\n%s", err, &printed)
	}
}

func TestLastGoodListStaysInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "expected.yaml")
		applied := make(chan List, 10)
		go Watch(t.Context(), path, time.Second, func(list List) { applied <- list })
		inForce := 0
		for _, step := range []struct {
			content string
			entries int
		}{{"- reason: a", 1}, {"- reason: a\n- ports: [1]", 1}, {"- reason: a\n- reason: b", 2}, {"[]", 0}} {
			synctest.Wait()
			if err := os.WriteFile(path, []byte(step.content), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
			for synctest.Wait(); len(applied) > 0; {
				inForce = len(<-applied)
			}
			if inForce != step.entries {
				t.Errorf("after %q, %d entries are in force, want %d", step.content, inForce, step.entries)
			}
		}
	})
}
