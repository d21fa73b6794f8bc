// Command demo runs the real aggregator and agent on this machine, with claims from
// examples/cluster.yaml and sockets of its own, and prints what portdrift finds. `make demo` runs it.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/server/api"
)

const (
	// contestedPort is declared by a pod in examples/cluster.yaml, and undeclaredPort by none.
	contestedPort, undeclaredPort = 18053, 18080
	anyPort                       = "127.0.0.1:0"
	timeout                       = 30 * time.Second
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, number := range []int{contestedPort, undeclaredPort} {
		// The demo only needs the port to be held, so it does not matter if another program holds it already.
		if listener, err := net.Listen("tcp4", fmt.Sprint(":", number)); err == nil {
			defer listener.Close()
		}
	}
	fmt.Printf("This program holds ports %d and %d. The pods come from examples/cluster.yaml.\n", contestedPort, undeclaredPort)

	listening, stopAggregator, err := start(ctx, "listening", "bin/portdrift-aggregator", "--insecure",
		"--from", "examples/cluster.yaml", "--grace", "1s",
		"--agent-address", anyPort, "--metrics-address", anyPort, "--query-address", anyPort)
	if err != nil {
		return err
	}
	defer stopAggregator()
	_, stopAgent, err := start(ctx, "reporting", "bin/portdrift-agent", "--insecure", "--node", "demo",
		"--aggregator", listening.Agents)
	if err != nil {
		return err
	}
	defer stopAgent()

	url := "http://" + listening.Queries
	if err := awaitDrift(ctx, url); err != nil {
		return err
	}
	for _, command := range []string{"drift", "why pod/dns-cache-bslck -n kube-system", "check -f examples/exporter.yaml"} {
		fmt.Printf("\n$ portdrift %s\n", command)
		cmd := exec.CommandContext(ctx, "bin/portdrift", append(strings.Fields(command), "--aggregator", url)...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		// Exit code 1 is check finding the conflict.
		if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() != 1 {
			return err
		}
	}
	return nil
}

// logLine is what the demo needs of a daemon's log.
type logLine struct{ Msg, Agents, Queries string }

// start runs a daemon, and returns once it has logged the message.
func start(ctx context.Context, message, program string, args ...string) (line logLine, stop func(), err error) {
	cmd := exec.CommandContext(ctx, program, args...)
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return line, nil, err
	}
	// The daemon is killed on purpose, so its exit status is ignored.
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	last := ""
	for lines := bufio.NewScanner(log); lines.Scan(); {
		last = lines.Text()
		if json.Unmarshal(lines.Bytes(), &line) == nil && line.Msg == message {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return line, stop, nil
		}
	}
	stop()
	return line, nil, fmt.Errorf("%s ended early: %s", program, last)
}

func awaitDrift(ctx context.Context, url string) error {
	client := api.Client{URL: url, HTTP: http.DefaultClient}
	for {
		drift, err := client.Drift(ctx, query.Drift{})
		if err != nil {
			return errors.Join(errors.New("no finding appeared"), err)
		}
		if slices.ContainsFunc(drift.Findings, func(f *report.Finding) bool { return f.Port == undeclaredPort }) {
			return nil
		}
		time.Sleep(100 * time.Millisecond)
	}
}
