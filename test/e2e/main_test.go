//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

// The suite's switches, which test/lab/README.md describes.
var (
	keepLab       = os.Getenv("E2E_KEEP") != ""
	transcriptDir = os.Getenv("E2E_TRANSCRIPTS")
)

// insideLab marks the copy of this program that runs the tests.
const insideLab = "E2E_INSIDE_LAB"

// parallelism is far above the number of CPUs, because the tests mostly wait.
const parallelism = "14"

// TestMain runs twice. The outer process owns the lab, and so removes it even if a test panics or
// times out. The inner one lives on the control plane's network, where it and its children reach
// the API server, the nodes and the pods.
func TestMain(m *testing.M) {
	run := runInLab
	if os.Getenv(insideLab) != "" {
		run = func() error { return runTests(m) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	if err := errors.Join(flag.Set("test.parallel", parallelism), connect()); err != nil {
		return err
	}
	// A kept lab has pods that run the images of an earlier build.
	if keepLab {
		if _, err := execute("kubectl", "delete", "pods", "--all", "-n", releaseNamespace); err != nil {
			return err
		}
	}
	if err := installChart(); err != nil {
		return fmt.Errorf("%w\n%s", err, describeRelease())
	}
	if m.Run() != 0 {
		return errors.New("some tests failed")
	}
	return nil
}

func runInLab() (err error) {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root")
	}
	images := []string{inRepo("dist/portdrift-agent.tar"), inRepo("dist/portdrift-aggregator.tar")}
	for _, file := range append(images, inRepo("bin/portdrift"), inRepo("bin/portdrift-agent")) {
		if _, err := os.Stat(file); err != nil {
			return fmt.Errorf("%w; run `make build images` first", err)
		}
	}
	name := cmp.Or(os.Getenv("LAB_NAME"), "portdrift-e2e")
	for key, value := range map[string]string{
		"LAB_NAME":            name,
		"LAB_DIR":             cmp.Or(os.Getenv("LAB_DIR"), filepath.Join(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), name)),
		"LAB_PORTMAP_BACKEND": "iptables,nftables",
		"LAB_POD_SECURITY":    "baseline",
		insideLab:             "1",
	} {
		if err := os.Setenv(key, value); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP)
	defer stop()
	if !keepLab {
		defer func() { err = errors.Join(err, runWithOutput(context.Background(), labScript, "down")) }()
	}
	if err := prepareLab(ctx, images); err != nil {
		return err
	}
	return runWithOutput(ctx, labScript, append([]string{"run"}, os.Args...)...)
}

func prepareLab(ctx context.Context, images []string) error {
	if _, err := os.Stat(inLab("kubeconfig")); err != nil || !keepLab {
		if err := errors.Join(runWithOutput(ctx, labScript, "down"), runWithOutput(ctx, labScript, "up", "2")); err != nil {
			return err
		}
	}
	archive, err := buildFixture()
	if err != nil {
		return err
	}
	released, err := buildRelease()
	if err != nil {
		return err
	}
	for _, image := range slices.Concat(images, released, []string{archive}) {
		if _, err := execute(labScript, "load", image); err != nil {
			return err
		}
	}
	return nil
}

// buildFixture builds test/fixture for the nodes, and returns the path of its image.
func buildFixture() (string, error) {
	if _, err := execute("env", "CGO_ENABLED=0", "go", "build", "-o", fixturePath(), inRepo("test/fixture")); err != nil {
		return "", err
	}
	image, err := execute(labScript, "image", fixtureImage, inLab("fixture"), `["fixture"]`)
	if err != nil {
		return "", err
	}
	return inLab("fixture.tar"), os.WriteFile(inLab("fixture.tar"), []byte(image), 0o644)
}

// runWithOutput runs a program that writes to this process's stdout and stderr.
func runWithOutput(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
