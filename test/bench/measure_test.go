//go:build bench && linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
)

// cost is the elapsed time of some work, and its CPU time in this process and its children. CPU time varies
// less on a busy machine.
type cost struct {
	elapsed, cpu time.Duration
}

func measure(work func()) cost {
	spent := func() time.Duration {
		var self unix.Timespec
		var children unix.Rusage
		_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &self)
		_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &children)
		return time.Duration(self.Nano() + children.Utime.Nano() + children.Stime.Nano())
	}
	before, start := spent(), time.Now()
	work()
	return cost{time.Since(start), spent() - before}
}

// median runs work a number of times, and returns the median cost.
func median(runs int, work func()) cost {
	elapsed, cpu := make([]time.Duration, runs), make([]time.Duration, runs)
	for i := range runs {
		one := measure(work)
		elapsed[i], cpu[i] = one.elapsed, one.cpu
	}
	return cost{percentile(elapsed, 50), percentile(cpu, 50)}
}

// percentile uses the nearest-rank method.
func percentile(times []time.Duration, percent int) time.Duration {
	return slices.Sorted(slices.Values(times))[(len(times)*percent+99)/100-1]
}

func milliseconds(d time.Duration) string {
	if d >= 10*time.Millisecond {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
}

// compareCost gives a cost, and how many times faster it is than the peer's.
func compareCost(c, peer cost) string {
	return fmt.Sprintf("%s %.1fx (%s %.1fx)", milliseconds(c.elapsed), float64(peer.elapsed)/float64(c.elapsed),
		milliseconds(c.cpu), float64(peer.cpu)/float64(c.cpu))
}

const costLegend = "Times are medians: elapsed, and in brackets CPU time."

// table is filled one column at a time.
type table struct {
	rows  []string
	cells map[string][]string
}

func (t *table) add(row, cell string) {
	if t.cells == nil {
		t.cells = map[string][]string{}
	}
	if t.cells[row] == nil {
		t.rows = append(t.rows, row)
	}
	t.cells[row] = append(t.cells[row], cell)
}

func (t *table) print(legend string) {
	fmt.Println(legend)
	writer := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range t.rows {
		fmt.Fprintln(writer, row+"\t"+strings.Join(t.cells[row], "\t"))
	}
	writer.Flush()
}

func binary(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs("../../bin/" + name)
	hosttest.Must(t, err)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("run make build first: %v", err)
	}
	return path
}
