package daemon

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/portdrift/portdrift/internal/daemon/daemontest"
)

// A line has about 1 KiB, so floodLines is more than a pipe and the buffer hold, and burstLines fits in the buffer.
const floodLines, burstLines = 8000, 1000

var padding = strings.Repeat("x", 1000)

func logLines(logger *slog.Logger, count int) {
	for i := range count {
		logger.Info("line", "number", i, "padding", padding[:len(padding)-i%2*100])
	}
}

// TestMain has a daemon that logs some lines and exits.
func TestMain(m *testing.M) {
	daemontest.Main(m, func() {
		flags := pflag.NewFlagSet("logger", pflag.ContinueOnError)
		lines := flags.Int("lines", 0, "how many lines to log")
		fail := flags.Bool("fail", false, "end with an error")
		Main("", flags, func(context.Context) error {
			logLines(slog.Default(), *lines)
			if *fail {
				return errors.New("failed")
			}
			return nil
		})
	})
}

type record struct {
	Level, Msg    string
	Number, Lines int
}

func parse(t *testing.T, line string) (r record) {
	t.Helper()
	if err := json.Unmarshal([]byte(line), &r); err != nil {
		t.Fatalf("%v in the line %q", err, line)
	}
	return r
}

func newPipe(t *testing.T) (reader, writer *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

func TestBlockedOutputDropsWholeLinesAndCountsThem(t *testing.T) {
	reader, writer := newPipe(t)
	buffer := &logBuffer{out: writer}
	logger := slog.New(slog.NewJSONHandler(buffer, nil))
	logged := make(chan struct{})
	go func() {
		logLines(logger, floodLines)
		close(logged)
	}()
	select {
	case <-logged:
	case <-time.After(time.Minute):
		t.Fatal("logging blocks while nothing reads the pipe")
	}

	_ = reader.SetReadDeadline(time.Now().Add(time.Minute))
	scanner := bufio.NewScanner(reader)
	next, dropped, keptBytes := 0, 0, 0
	for next < floodLines && scanner.Scan() {
		switch r := parse(t, scanner.Text()); {
		case r.Level == "WARN" && r.Lines > 0:
			dropped += r.Lines
			next += r.Lines
		case r.Number == next:
			keptBytes += len(scanner.Bytes())
			next++
		default:
			t.Fatalf("got %+v, want line %d or a count of dropped lines", r, next)
		}
	}
	if next != floodLines || dropped == 0 {
		t.Fatalf("%d of %d lines were written or counted, %d as dropped: %v", next, floodLines, dropped, scanner.Err())
	}
	const maxPipeBytes = 1 << 20
	if keptBytes < maxQueuedBytes*9/10 || keptBytes > 2*maxQueuedBytes+maxPipeBytes {
		t.Errorf("%d bytes were kept, with a queue of %d", keptBytes, maxQueuedBytes)
	}

	logger.Info("flowing again")
	if !scanner.Scan() || parse(t, scanner.Text()).Msg != "flowing again" {
		t.Errorf("got %q and %v, want the line that was logged after the gap", scanner.Text(), scanner.Err())
	}
}

func TestConcurrentLinesAllArriveAndTheBufferIsReleased(t *testing.T) {
	const writers, linesEach = 8, 500
	var out strings.Builder
	buffer := &logBuffer{out: &out}
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for range linesEach {
				_, _ = io.WriteString(buffer, "line\n")
			}
		})
	}
	group.Wait()
	buffer.flush()
	if out.String() != strings.Repeat("line\n", writers*linesEach) {
		t.Errorf("got %d lines, want %d whole ones", strings.Count(out.String(), "\n"), writers*linesEach)
	}
	buffer.mu.Lock()
	defer buffer.mu.Unlock()
	if buffer.queue != nil || buffer.drained != nil {
		t.Error("an empty buffer still has its queue or its goroutine")
	}
}

func TestExitFlushesTheLogBeforeTheError(t *testing.T) {
	for fail, wantLast := range map[bool]string{false: "", true: "logger: failed\n"} {
		command := daemontest.Command(t, fmt.Sprint("--lines=", burstLines), fmt.Sprint("--fail=", fail))
		out, err := command.CombinedOutput()
		lines := strings.SplitAfterN(string(out), "\n", burstLines+1)
		if (err != nil) != fail || len(lines) != burstLines+1 {
			t.Fatalf("--fail=%t: got %v after %d lines", fail, err, len(lines)-1)
		}
		for i, line := range lines[:burstLines] {
			if got := parse(t, line).Number; got != i {
				t.Fatalf("--fail=%t: line %d has the number %d", fail, i, got)
			}
		}
		if got := lines[burstLines]; got != wantLast {
			t.Errorf("--fail=%t: the log is followed by %q, want %q", fail, got, wantLast)
		}
	}
}

func TestDaemonExitsWhileNothingReadsItsLog(t *testing.T) {
	for fail, wantCode := range map[bool]int{false: 0, true: 2} {
		command := daemontest.Command(t, fmt.Sprint("--lines=", floodLines), fmt.Sprint("--fail=", fail))
		_, command.Stderr = newPipe(t)
		err := command.Run()
		if got := command.ProcessState.ExitCode(); got != wantCode {
			t.Errorf("--fail=%t: exit code %d (%v), want %d", fail, got, err, wantCode)
		}
	}
}
