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

	"github.com/portdrift/portdrift/internal/host/hosttest"
)

// median runs work a number of times.
func median(runs int, work func()) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		start := time.Now()
		work()
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[runs/2]
}

func milliseconds(d time.Duration) string {
	if d >= 10*time.Millisecond {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
}

// beside gives a time, and how many times faster it is than the peer's.
func beside(d, peer time.Duration) string {
	return fmt.Sprintf("%s (%.1fx)", milliseconds(d), float64(peer)/float64(d))
}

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

func (t *table) print() {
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
