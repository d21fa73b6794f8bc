//go:build linux

// Package hosttest gives tests a real kernel to themselves: fresh namespaces, sockets in every
// state, and child processes in cgroups of their own.
package hosttest

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/portdrift/portdrift/internal/testenv"
)

const isolatedVariable = "PORTDRIFT_TEST_ISOLATED"

// Isolated reruns the test in fresh network and mount namespaces, and in a user namespace unless it
// is root. It returns true in the rerun, and false in the original test, which must then return.
// The test is skipped if one of the tools is missing.
func Isolated(t *testing.T, tools ...string) bool {
	t.Helper()
	return isolated(t, 0, tools)
}

// IsolatedAsInit is like Isolated, and makes the test process 1 of a pid namespace.
func IsolatedAsInit(t *testing.T, tools ...string) bool {
	t.Helper()
	if !isolated(t, syscall.CLONE_NEWPID, tools) {
		return false
	}
	if err := syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""); err != nil {
		testenv.Skip(t, "needs to mount /proc: "+err.Error())
	}
	return true
}

func isolated(t *testing.T, cloneFlags uintptr, tools []string) bool {
	t.Helper()
	if os.Getenv(isolatedVariable) == t.Name() {
		err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "")
		if err == nil {
			err = netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}})
		}
		if err != nil {
			testenv.Skip(t, "needs privileges in a user namespace: "+err.Error())
		}
		for _, tool := range tools {
			testenv.Tool(t, tool)
		}
		return true
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	command := exec.Command(self(t), "-test.v", "-test.run", pattern)
	command.Env = append(os.Environ(), isolatedVariable+"="+t.Name(), "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin",
		"XTABLES_LOCKFILE="+t.TempDir()+"/lock")
	// The network namespace comes after the ids are mapped, or its files in /proc/net would belong to the real root.
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNS | cloneFlags, Unshareflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL,
	}
	if os.Geteuid() != 0 {
		command.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		command.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		command.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	output, err := command.CombinedOutput()
	switch {
	case command.Process == nil:
		testenv.Skip(t, "needs namespaces: "+err.Error())
	case err != nil:
		t.Fatalf("%v\n%s", err, output)
	case bytes.Contains(output, []byte("--- SKIP")):
		testenv.Skip(t, string(output))
	default:
		t.Logf("%s", output)
	}
	return false
}

func self(t *testing.T) string {
	t.Helper()
	path, err := os.Executable()
	Must(t, err)
	return path
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Run runs a command, given as words without quoting, and returns its output.
func Run(t *testing.T, command, input string) string {
	t.Helper()
	words := strings.Fields(command)
	process := exec.Command(words[0], words[1:]...)
	process.Stdin = strings.NewReader(input)
	output, err := process.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

// Sysctl changes a setting under net.ipv4 of the test's own namespace.
func Sysctl(t *testing.T, name, value string) {
	t.Helper()
	Must(t, os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0))
}
