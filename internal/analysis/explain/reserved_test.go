package explain_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/analysis/explain"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

// reserving has a reservation on both nodes, and its daemon on n1 alone.
func reserving() *stage.Cluster {
	c := stage.New("n1", "n2")
	c.Reserve("backups", "n1", 9102)
	c.Reserve("backups", "n2", 9102)
	c.Listen("n1", "0.0.0.0:9102", stage.Unit("backup"))
	return c
}

func omits(t *testing.T, a report.Answer, phrases ...string) {
	t.Helper()
	prose := fmt.Sprint(a.Summary, a.Notes, a.Fixes)
	for _, n := range a.Nodes {
		prose += fmt.Sprint(n.Reasons)
	}
	for _, phrase := range phrases {
		if strings.Contains(prose, phrase) {
			t.Errorf("%q in:\n%s", phrase, prose)
		}
	}
}

func TestCheckRespectsAReservation(t *testing.T) {
	const keptOut = "blocked, n1 blocked[scheduling], n2 blocked[scheduling]"
	priority := func(value int32) func(*object.Workload) { return func(w *object.Workload) { w.Priority = value } }
	check := func(c *stage.Cluster, edits ...func(*object.Workload)) report.Answer {
		return checkAll(c.Selection(), apply(deployment("new", 1, 9102, edits...)))[0].Answer
	}
	for _, edit := range []func(*object.Workload){onHost, everywhere, at("127.0.0.1"), priority(1_000_000_000)} {
		got := check(reserving(), edit)
		expect(t, got, keptOut, says("9102/TCP is reserved: backups (backup.service holds", "out of the chart value `reserved`"))
		omits(t, got, "evict", "placeholder", "systemctl")
	}
	unseen := reserving()
	clear(unseen.Snapshots)
	expect(t, check(unseen), keptOut, says("is reserved: backups"))
	expect(t, check(reserving(), udp), "free, n1 free, n2 free", nil)
	expect(t, check(reserving(), onHost, everywhere, priority(2_000_000_000)),
		"blocked, n1 blocked[scheduling bind], n2 blocked[scheduling]", says("may evict the placeholder"))

	// The chart's own manifest binds nothing, so the daemon is not in its way.
	expect(t, check(reserving(), onHost, everywhere, func(w *object.Workload) { w.Reserved = "backups" }), "free, n1 free, n2 free", nil)
}

func TestWhyAroundAReservation(t *testing.T) {
	c := reserving()
	keptOut, placeholder := c.Pod("api", "", 9102), c.Pods[0]
	c.Serve(c.Pod("web", "n1", 80))
	pending := stage.Unschedule(c.Reserve("media", "n1", 80), "")
	place := []query.Place{{Protocol: port.TCP, Port: 9102}}
	for _, r := range []struct {
		question    query.Why
		want        string
		says, omits []string
	}{
		{query.Why{Object: keptOut.Ref()}, "blocked, n1 blocked[scheduling], n2 blocked[scheduling]",
			says("is reserved: backups (backup.service", "Waiting will not help"), says("placeholder", "evict")},
		{query.Why{Places: place}, "blocked, n1 blocked[bind], n2 free[scheduling]",
			says("On n1, 9102/TCP is reserved: backups"), says("placeholder", "No pod declares")},
		{query.Why{Unit: "backup.service"}, "free, n1 free", nil, says("placeholder")},
		{query.Why{Object: placeholder.Ref()}, "free, n1 free", says("binds nothing"), says("no socket")},
		{query.Why{Object: placeholder.Workload}, "free, n1 free, n2 free", says("binds nothing"), says("no socket")},
		{query.Why{Object: pending.Ref()}, "blocked, n1 blocked[scheduling]", says("claimed by pod apps/web-n1"), says("may evict")},
	} {
		got, err := explain.Why(c.Selection(), r.question)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, got, r.want, r.says)
		omits(t, got, r.omits...)
		blamed := func(n report.NodeVerdict) bool {
			return slices.ContainsFunc(n.Holders, func(o report.Owner) bool { return o.Namespace == placeholder.Namespace })
		}
		if r.question.Object != keptOut.Ref() && slices.ContainsFunc(got.Nodes, blamed) {
			t.Errorf("%+v blames a placeholder", r.question)
		}
	}
}

func TestFreeSkipsAReservedPort(t *testing.T) {
	c := stage.New("n1", "n2")
	c.Reserve("backups", "n2", 9102)
	stage.Unschedule(c.Reserve("media", "n1", 9101), "")
	search := explain.NewSearch(c.Selection(), query.Free{Range: port.Range{From: 9101, To: 9103}})
	search.Next()
	if got := search.Ports(); len(got) != 1 || got[0].Port != 9103 {
		t.Errorf("got %v, want only 9103", got)
	}
}
