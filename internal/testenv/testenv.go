// Package testenv checks what a test needs from the machine. If that is missing the test is skipped, or in CI
// fails. It also has the fake clock.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Skip ends a test that cannot run on this machine.
func Skip(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf("CI may skip no test: %s", reason)
	}
	tb.Skip(reason)
}

// Root ends the test unless it runs as root.
func Root(tb testing.TB) {
	tb.Helper()
	if os.Geteuid() != 0 {
		Skip(tb, "needs root")
	}
}

// Tool returns the path of a program, and ends the test if it is not installed.
func Tool(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Skip(tb, "needs "+name+" on the PATH")
	}
	return path
}
