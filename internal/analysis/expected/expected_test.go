package expected

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func backup() *report.Finding {
	return &report.Finding{
		Kind: drift.UndeclaredBind, Severity: report.Warning, Protocol: port.TCP, Port: 9102,
		Node: "n1", Address: "10.0.0.1", NodeAddresses: []string{"10.0.0.1"},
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
		"address: 10.0.0.1":               true,
		"address: 10.0.0.0/8":             true,
		"address: node":                   true,
		"address: 0.0.0.0":                false,
		"address: '::'":                   false,
		"ports: [ephemeral]":              false,
		"severity: warning":               true,
	} {
		file, err := Parse([]byte("- {reason: ours, " + fields + "}"))
		if got := file.List.Accept(backup(), map[string]string{"role": "storage"}).Reason == "ours"; err != nil || got != want {
			t.Errorf("%q: accepted is %t, want %t (%v)", fields, got, want, err)
		}
	}
}

func TestABadEntryLeavesTheOthersInForce(t *testing.T) {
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
		"{reason: x, ports: [null]}":        "empty item",
		"{reason: x, address: 10.0.0}":      "not an IP address",
		"{reason: x, severity: info}":       "not warning or critical",
		"just text":                         "it has no fields",
		"{reason: x, ports: [1}":            "did not find expected",
		"reason: x\nports: [1]":             "did not find expected",
		"reason: a: b":                      "mapping values",
	} {
		text := "- reason: first\n- " + entry + "\n- reason: last\n  ports:\n  - 80\n"
		for _, saved := range []string{
			text,
			"\ufeff# ours\r\nexpected:\r\n  " + strings.ReplaceAll(text, "\n", "\r\n  "),
			"---\r\n" + strings.ReplaceAll(text, "\n", "\r\n"),
			"--- # ours\n\n  # all of them\n" + text,
			strings.ReplaceAll(text, "- reason", "-\n  reason"),
		} {
			file, err := Parse([]byte(saved))
			if err != nil || len(file.List) != 2 || file.List[1].Position != 3 || len(file.List[1].Ports) != 1 ||
				len(file.Invalid) != 1 || file.Invalid[0].Position != 2 || !strings.Contains(file.Invalid[0].Error, cause) {
				t.Errorf("%q: got %+v (%v), want entry 2 alone refused for %q", saved, file, err, cause)
			}
		}
	}
}

// like is backup, with some changes.
func like(change func(*report.Finding)) *report.Finding {
	f := backup()
	change(f)
	return f
}

// paste prints the entries for some findings, and reads them again.
func paste(t *testing.T, findings ...*report.Finding) (List, string) {
	t.Helper()
	var printed bytes.Buffer
	err := For(findings).Write(&printed)
	file, parseErr := Parse(printed.Bytes())
	if err != nil || parseErr != nil || len(file.Invalid) > 0 {
		t.Fatalf("%v, %v, %v:\n%s", err, parseErr, file.Invalid, &printed)
	}
	return file.List, printed.String()
}

func TestPrintedEntries(t *testing.T) {
	type findings = []*report.Finding
	at := func(node, address string, number uint16) *report.Finding {
		return like(func(f *report.Finding) {
			f.Node, f.Address, f.Port, f.Ephemeral, f.NodeAddresses = node, address, number, number >= 32768, nil
			if strings.HasPrefix(address, "10.") {
				f.NodeAddresses = []string{address}
			}
		})
	}
	pod := func(name string) *report.Finding {
		return like(func(f *report.Finding) {
			f.Kind, f.Address = drift.UnboundClaim, ""
			f.Subject = report.Owner{Kind: report.OwnerPod, Namespace: "db", Name: name, Workload: "StatefulSet/pg"}
		})
	}
	stale := func(severity report.Severity) *report.Finding {
		return like(func(f *report.Finding) { f.Kind, f.Severity = drift.StaleForward, severity })
	}
	also := func(addresses ...string) *report.Finding {
		return like(func(f *report.Finding) { f.OtherAddresses = addresses })
	}
	shared := func(units ...string) *report.Finding {
		return like(func(f *report.Finding) {
			f.Kind = drift.SharedPort
			for _, unit := range units {
				f.Holders = append(f.Holders, report.Owner{Kind: report.OwnerUnit, Name: unit, Unit: unit})
			}
		})
	}
	odd := like(func(f *report.Finding) {
		f.Subject = report.Owner{Kind: report.OwnerProcess, Name: "a: [b]\n#", Process: "a: [b]\n#"}
	})
	for name, r := range map[string]struct {
		seen, accepted, refused findings
		says                    string
	}{
		"one port": {
			findings{backup()}, nil, findings{at("n1", "10.0.0.1", 9103), at("n1", "0.0.0.0", 9102), at("n2", "10.0.0.2", 9102), also("203.0.113.1")},
			"address: 10.0.0.1",
		},
		"a run of ports": {
			findings{at("n1", "::", 7002), at("n1", "::", 7000), at("n1", "::", 7001), at("n1", "::", 7005)}, nil, findings{at("n1", "::", 7003)},
			"ports: [7000-7002, 7005]",
		},
		"a random port": {
			findings{at("n1", "0.0.0.0", 40000)}, findings{at("n1", "0.0.0.0", 51234)}, findings{at("n1", "0.0.0.0", 80)}, "ports: [ephemeral]",
		},
		"a fixed port in the ephemeral range": {
			findings{at("n1", "0.0.0.0", 50051), at("n2", "0.0.0.0", 50051)}, nil, findings{at("n1", "0.0.0.0", 51234)}, "ports: [50051]",
		},
		"each node's own address": {
			findings{backup(), at("n2", "10.0.0.2", 9102)}, findings{at("n3", "10.0.0.3", 9102)}, findings{at("n3", "0.0.0.0", 9102)}, "address: node",
		},
		"several addresses":      {findings{also("172.17.0.1")}, findings{backup()}, findings{also("203.0.113.1")}, "address: 172.17.0.1"},
		"a pod that is replaced": {findings{pod("pg-0")}, findings{pod("pg-1")}, nil, "workload: StatefulSet/pg"},
		"a warning that worsens": {findings{stale(report.Warning)}, nil, findings{stale(report.Critical)}, "severity: warning"},
		"a port that two share":  {findings{shared("twin")}, nil, findings{shared("twin", "intruder"), shared("intruder")}, "with: [{unit: twin}]"},
		"a hostile name":         {findings{odd}, nil, findings{backup()}, "kind: process"},
	} {
		list, printed := paste(t, r.seen...)
		accepts := func(f *report.Finding) bool { return list.Accept(f, nil).Reason != "" }
		refuses := func(f *report.Finding) bool { return !accepts(f) }
		if slices.ContainsFunc(slices.Concat(r.seen, r.accepted), refuses) || slices.ContainsFunc(r.refused, accepts) || !strings.Contains(printed, r.says) {
			t.Errorf("%s: these entries accept too little or too much, or lack %q:\n%s", name, r.says, printed)
		}
	}
	if _, printed := paste(t, stale(report.Critical)); printed != "expected: []\n" {
		t.Errorf("for a critical finding:\n%s", printed)
	}
}
