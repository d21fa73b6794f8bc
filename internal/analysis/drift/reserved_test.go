package drift_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

func TestReservations(t *testing.T) {
	backup := func(c *stage.Cluster, node string) { c.Listen(node, "0.0.0.0:9102", stage.Unit("backup")) }
	waiting := func(c *stage.Cluster, ports ...uint16) {
		stage.Unschedule(c.Reserve("media", "n1", ports...), "Too many pods")
	}
	for name, r := range map[string]struct {
		stage      func(*stage.Cluster)
		want, says string
	}{
		"the daemon is stopped": {func(c *stage.Cluster) { c.Reserve("backups", "n1", 9102) }, "", ""},
		"it runs": {func(c *stage.Cluster) {
			c.Reserve("backups", "n1", 9102)
			backup(c, "n1")
		}, "info UndeclaredBind n1 9102/TCP", "reserved: backups"},
		"on another node, protocol or port": {func(c *stage.Cluster) {
			c.Reserve("backups", "n1", 9102)
			c.Listen("n1", "udp 0.0.0.0:9102", stage.Unit("backup"))
			c.Listen("n1", "0.0.0.0:9103", stage.Unit("backup"))
			backup(c, "n2")
		}, "warning UndeclaredBind n1 9102/UDP, warning UndeclaredBind n1 9103/TCP, warning UndeclaredBind n2 9102/TCP", "`portdrift drift -o reserved`"},
		"a port that is not printed": {func(c *stage.Cluster) { c.Listen("n1", "0.0.0.0:40000", stage.Unit("backup")) },
			"warning UndeclaredBind n1 40000/TCP", "{reason: TEXT, protocol: TCP, ports: [40000]}"},
		"a placeholder that crashes is no victim": {func(c *stage.Cluster) {
			stage.Crash(c.Reserve("backups", "n1", 9102))
			backup(c, "n1")
		}, "info UndeclaredBind n1 9102/TCP", ""},
		"a pod binds the port undeclared": {func(c *stage.Cluster) {
			c.Reserve("backups", "n1", 9102)
			c.Listen("n1", "0.0.0.0:9102", stage.Of(c.HostPod("api", "n1")))
		}, "warning UndeclaredBind n1 9102/TCP", "reserved here, so move Deployment/api"},
		"a pod is kept out": {func(c *stage.Cluster) {
			c.Reserve("backups", "n1", 9102)
			backup(c, "n1")
			stage.Unschedule(c.Pod("api", "n1", 9102), "")
		}, "critical SchedulingConflict n1 9102/TCP", "9102/TCP is reserved: backups (backup.service holds TCP 0.0.0.0:9102). Use another port"},
		"two taken ports are one warning": {func(c *stage.Cluster) {
			c.Serve(c.Pod("web", "n1", 81, 82))
			c.Reserve("other", "n1", 90)
			waiting(c, 80, 81, 82)
		}, "warning SchedulingConflict n1 81/TCP", "TCP 80-82 are not reserved on n1 (media), since their placeholder is Pending: " +
			"81/TCP and 82/TCP are claimed by pod apps/web-n1"},
		"a holder that can move": {func(c *stage.Cluster) {
			c.Serve(c.Pod("web", "n1", 80))
			waiting(c, 80)
		}, "warning SchedulingConflict n1 80/TCP", "`kubectl delete pod -n apps web-n1`"},
		"one that would evict it again": {func(c *stage.Cluster) {
			c.Serve(c.Pod("web", "n1", 80)).Priority = 2_000_000_000
			waiting(c, 80)
		}, "warning SchedulingConflict n1 80/TCP", "take 80/TCP out of the chart value"},
		"one that is pinned": {func(c *stage.Cluster) {
			c.Serve(c.Pod("web", "n1", 80)).Workload.Kind = object.KindDaemonSet
			waiting(c, 80)
		}, "warning SchedulingConflict n1 80/TCP", "take 80/TCP out of the chart value"},
		"a handover": {func(c *stage.Cluster) {
			c.Reserve("old", "n1", 80).Deadline = stage.Now.Add(time.Second)
			waiting(c, 80, 81)
		}, "info SchedulingConflict n1 80/TCP", "Wait"},
		"another entry has every port": {func(c *stage.Cluster) {
			c.Reserve("other", "n1", 79, 80)
			waiting(c, 80)
		}, "", ""},
		"or only some": {func(c *stage.Cluster) {
			c.Reserve("other", "n1", 79, 80)
			waiting(c, 80, 81)
		}, "warning SchedulingConflict n1 80/TCP", "TCP 81 is not reserved on n1 (media), since its placeholder is Pending: " +
			"80/TCP is claimed by a reservation (other). Two entries"},
		"a full node": {func(c *stage.Cluster) { waiting(c, 80, 81) }, "warning SchedulingConflict n1 80/TCP", "Too many pods"},
	} {
		c := stage.New("n1", "n2")
		r.stage(c)
		var got []string
		prose := ""
		for _, f := range c.Findings() {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Kind, " ", f.Node, " ", f.Place()))
			prose += fmt.Sprintln(f.Summary, f.Fix, f.Expected)
		}
		slices.Sort(got)
		if strings.Join(got, ", ") != r.want || !strings.Contains(prose, r.says) || strings.Contains(prose, wording.Missing) {
			t.Errorf("%s: got %q, want %q with %q in:\n%s", name, got, r.want, r.says, prose)
		}
	}
}

func TestEventGivesTheReasonAndNotThePlaceholder(t *testing.T) {
	c := stage.New("n1")
	c.Reserve("${party} for backups", "n1", 9102)
	c.Listen("n1", "0.0.0.0:9102", stage.Unit("backup"))
	c.Pod("api", "", 9102)
	const want = "On n1, pod apps/api-pending is Pending: 9102/TCP is reserved: ${party} for backups (backup.service holds TCP 0.0.0.0:9102). " +
		"Fix: Use another port, or a node where 9102 is not reserved. If the reservation is no longer needed, take 9102/TCP out of the chart value `reserved`."
	if got := wording.Namespace(stage.Namespace).Event(c.Findings()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
