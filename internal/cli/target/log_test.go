package target

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const crashLog = `2026-01-02T10:11:12Z starting, listening on 0.0.0.0:9253
0/3 nodes are available: 3 Insufficient cpu.
java.net.BindException: Address already in use
listen tcp :53: bind: address already in use
listen udp :53: bind: address already in use
listen tcp :53: bind: address already in use
`

func TestParseLog(t *testing.T) {
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	utf16, _ := encoder.String(strings.ReplaceAll(crashLog, "\n", "\r\n"))
	const both = "TCP *:53, UDP *:53"
	for name, test := range map[string]struct{ log, want string }{
		"plain":           {crashLog, both},
		"byte order mark": {"\ufeff" + crashLog, both},
		"PowerShell":      {utf16, both},
		"Latin-1":         {"# caf\xe9\n" + crashLog, both},
		"one JSON string": {fmt.Sprintf(`{"log":%q}`, crashLog), both},
		"the last scheduling message": {`
  Warning  FailedScheduling  5m  default-scheduler  0/2 nodes are available: 2 Insufficient cpu.
  Warning  FailedScheduling  1m  default-scheduler  0/3 nodes are available: 3 node(s) didn't have free ports for the requested pod ports.
  Normal   NotTriggerScaleUp 1m  cluster-autoscaler pod didn't trigger scale-up: 1 node(s) had untolerated taint {a: b}`, "of 3, 3 scheduling"},
		"folded by kubectl": {`
    message: '0/3 nodes are available: 1 node(s) didn''t have free
      ports for the requested pod ports, 2 node(s) didn''t match Pod''s node affinity/selector.
      preemption: 0/3 nodes are available: 3 Preemption is not helpful
      for scheduling.'
    reason: Unschedulable`, "of 3, 1 scheduling, 2 selector"},
	} {
		if got, err := ParseLog(strings.NewReader(test.log)); describe(got) != test.want {
			t.Errorf("%s: got %q, %v, want %q", name, describe(got), err, test.want)
		}
	}
}

// The last byte of the header is the length of the line, which may read as a letter or a digit.
func TestParseLogAfterADockerHeaderOfAnyLength(t *testing.T) {
	for length := range 256 {
		header := string([]byte{1, 0, 0, 0, 0, 0, 0, byte(length)})
		got, err := ParseLog(strings.NewReader(header + "listen tcp :80: bind: address already in use\n"))
		if describe(got) != "TCP *:80" {
			t.Errorf("length %#x: got %q, %v", length, describe(got), err)
		}
	}
}

func TestParseLogKeepsSixteenBinds(t *testing.T) {
	var log strings.Builder
	for number := range 100 {
		fmt.Fprintf(&log, "listen tcp :%d: bind: address already in use\n", 1000+number)
	}
	if got, err := ParseLog(strings.NewReader(log.String())); len(got.Binds) != 16 || got.Binds[15].Port != 1015 {
		t.Errorf("got %q, %v", describe(got), err)
	}
}

func TestParseLogFindsAnErrorAnywhereInALongLine(t *testing.T) {
	const failure = " Error: listen EADDRINUSE: address already in use 10.0.0.1:30000 "
	for _, cut := range []int{maxLine - lineOverlap, maxLine} {
		for before := cut - len(failure); before < cut; before += 6 {
			got, err := ParseLog(strings.NewReader(strings.Repeat("x", before) + failure + strings.Repeat("x", 3*maxLine)))
			if describe(got) != "TCP 10.0.0.1:30000" {
				t.Fatalf("after %d bytes: got %q, %v", before, describe(got), err)
			}
		}
	}
}

func FuzzParseLog(f *testing.F) {
	f.Add(crashLog)
	f.Fuzz(func(t *testing.T, log string) {
		target, err := ParseLog(strings.NewReader(log))
		checkShape(t, target, err)
	})
}
