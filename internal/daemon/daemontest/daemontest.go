// Package daemontest runs a daemon's main function as a process of its own, from its tests.
package daemontest

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// daemonEnv is set for a test binary that is to run as the daemon.
const daemonEnv = "PORTDRIFT_TEST_DAEMON"

var update = flag.Bool("update", false, "rewrite the golden help")

// Main is called from TestMain. It runs main in a process that Command made, and the tests otherwise.
func Main(m *testing.M, main func()) {
	if os.Getenv(daemonEnv) == "" {
		m.Run()
		return
	}
	main()
	os.Exit(0)
}

// Command returns a command that runs the daemon. It does not inherit this process's environment.
func Command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, self, args...)
	command.Env = []string{daemonEnv + "=1", "GOCOVERDIR=" + t.TempDir()}
	return command
}

// PinHelp compares the daemon's flags with testdata/help.txt.
func PinHelp(t *testing.T) {
	t.Helper()
	const golden = "testdata/help.txt"
	got, err := Command(t, "--help").Output()
	if err == nil && *update {
		err = os.WriteFile(golden, got, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	want, _ := os.ReadFile(golden)
	if diff := cmp.Diff(string(want), string(got)); diff != "" {
		t.Errorf("the flags changed; if that is meant, run with -update (-want +got):\n%s", diff)
	}
}

// Refuses checks that each command line gives exit code 2, and one line of output that contains the text.
func Refuses(t *testing.T, textByArgs map[string]string) {
	t.Helper()
	for args, want := range textByArgs {
		command := Command(t, strings.Fields(args)...)
		out, err := command.CombinedOutput()
		got := string(out)
		if command.ProcessState.ExitCode() != 2 || strings.Count(got, "\n") != 1 || !strings.Contains(got, want) {
			t.Errorf("%s: got %v and %q, want one line with %q", args, err, got, want)
		}
	}
}
