package fleet

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func TestOpenFindingsAreWorstFirst(t *testing.T) {
	f, random := New(Options{}), rand.New(rand.NewPCG(1, 1))
	var want []*report.Finding
	for _, id := range random.Perm(2000) {
		n := f.node(strconv.Itoa(random.IntN(12)))
		finding := &report.Finding{
			ID: strconv.Itoa(id), Node: n.name, Port: uint16(random.IntN(4)),
			Protocol: port.Protocols()[random.IntN(3)], Severity: report.Severities()[random.IntN(3)],
		}
		n.open, want = append(n.open, finding), append(want, finding)
	}
	if slices.SortFunc(want, report.WorstFirst); !slices.Equal(f.openFindings(func(*report.Finding) bool { return true }), want) {
		t.Error("the order differs from that of report.WorstFirst")
	}
}
