package drift_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

func TestWhichHostProcessesAreVictims(t *testing.T) {
	ago := func(d time.Duration) time.Time { return stage.Now.Add(-d) }
	in := func(unit, process string) func(*port.FailedBind) {
		return func(f *port.FailedBind) { f.Owner = port.Owner{Unit: unit, Process: process, PID: 9} }
	}
	for name, test := range map[string]struct {
		change  func(*port.FailedBind)
		subject string
	}{
		"between restarts":                {func(*port.FailedBind) {}, "etcd.service"},
		"gave up":                         {func(f *port.FailedBind) { f.Last = ago(14 * time.Minute) }, "etcd.service"},
		"gave up long ago":                {func(f *port.FailedBind) { f.Last = ago(16 * time.Minute) }, ""},
		"runs on without the port":        {func(f *port.FailedBind) { f.Owner.PID = 9 }, "etcd.service"},
		"has long done without it":        {func(f *port.FailedBind) { f.Owner.PID, f.Last = 9, ago(time.Hour) }, ""},
		"Docker, for someone's container": {in("docker.service", "dockerd"), ""},
		"starts again":                    {func(f *port.FailedBind) { f.UnitSince = ago(time.Second) }, "etcd.service"},
		"runs well since":                 {func(f *port.FailedBind) { f.Last, f.UnitSince = ago(3*time.Minute), ago(2*time.Minute) }, ""},
		"a child of a unit that runs on":  {func(f *port.FailedBind) { f.Count, f.UnitSince = 1, ago(time.Hour) }, ""},
		"restarted by a supervisor":       {func(f *port.FailedBind) { f.UnitSince = ago(time.Hour) }, "etcd.service"},
		"found another port":              {func(f *port.FailedBind) { f.MovedOn, f.MovedTo = true, 2380 }, ""},
		"met no holder":                   {func(f *port.FailedBind) { f.Holders = nil }, ""},
		"in a login session":              {in("", "nc"), ""},
		"under sshd":                      {in("ssh.service", "ssh"), ""},
		"sshd itself":                     {func(f *port.FailedBind) { f.Owner = port.Owner{Unit: "ssh.service", Process: "sshd"} }, "ssh.service"},
		"under cron":                      {in("cron.service", "backup"), ""},
		"on a console":                    {in("serial-getty@ttyS0.service", "nc"), ""},
		"under systemd-run":               {in("run-u17.service", "nc"), ""},
		"a unit with a like name":         {in("run-agent.service", "agent"), "run-agent.service"},
		"systemd, for a socket unit":      {func(f *port.FailedBind) { f.Owner = port.Owner{Process: "systemd", PID: 1} }, "process/systemd"},
	} {
		c := stage.New("n1")
		c.Serve(c.HostPod("squatter", "n1", 2379))
		test.change(c.FailAs("n1", "0.0.0.0:2379", stage.Unit("etcd")))
		var subject string
		for _, f := range c.Findings() {
			if f.Kind != drift.BindConflict || f.Severity != report.Critical || f.Holders[0].Stable() != "apps/Deployment/squatter" {
				t.Errorf("%s: %+v", name, f)
			}
			subject = f.Subject.Stable()
		}
		if subject != test.subject {
			t.Errorf("%s: the victim is %q, want %q", name, subject, test.subject)
		}
	}
}

func TestAUnitWhoseHolderHasGoneIsToBeRestarted(t *testing.T) {
	c := stage.New("n1")
	c.Listen("n1", "0.0.0.0:9100", port.Owner{PID: 7, Process: "other", PodUID: "0d3f-deleted"})
	c.FailAs("n1", "0.0.0.0:9100", stage.Unit("exporter"))
	c.Snapshots["n1"].Sockets = nil
	got := c.Findings()
	if len(got) != 1 || !strings.HasPrefix(got[0].Fix, "Nothing holds the port now.") ||
		!strings.Contains(got[0].Fix, "systemctl restart exporter.service") || !strings.Contains(got[0].Fix, "15m after its last try") ||
		strings.Contains(got[0].Summary, "left by") {
		t.Fatalf("%+v", got)
	}
	c.Listen("n1", "0.0.0.0:9100", stage.Unit("exporter"))
	if got := c.Findings(); len(got) != 1 || got[0].Kind != drift.UndeclaredBind {
		t.Errorf("once it has the port: %+v", got)
	}
}

func TestAProgramThatMeetsItselfIsAVictimOnlyIfItEnds(t *testing.T) {
	for name, test := range map[string]struct {
		pod, ended bool
		own        string
		want       report.Confidence
	}{
		"a unit":                 {false, true, "0.0.0.0:80", report.Confirmed},
		"a unit that carries on": {false, false, "[::]:80", ""},
		"a pod":                  {true, true, "127.0.0.1:80", report.Confirmed},
		"a pod, on both stacks":  {true, true, "[::]:80", report.Likely},
		"a pod that carries on":  {true, false, "[::]:80", ""},
	} {
		c, owner := stage.New("n1"), stage.Unit("web")
		if test.pod {
			pod := c.HostPod("web", "n1")
			if test.ended {
				stage.Crash(pod)
			}
			owner = stage.Of(pod)
		}
		f := c.FailAs("n1", "0.0.0.0:80", owner)
		f.Self, f.Holders = true, []port.Socket{stage.Socket(test.own, owner)}
		if !test.ended {
			f.Owner.PID = owner.PID
		}
		var got report.Confidence
		for _, f := range c.Findings() {
			got = f.Confidence
			if !strings.Contains(f.Summary, "collides with itself") || f.Holders[0].Stable() != f.Subject.Stable() {
				t.Errorf("%s: %+v", name, f)
			}
		}
		if got != test.want {
			t.Errorf("%s: confidence %q, want %q", name, got, test.want)
		}
	}
}

func TestAProcessLeftByAUnitsEarlierRunIsNamed(t *testing.T) {
	c := stage.New("n1")
	c.Listen("n1", "0.0.0.0:80", stage.Unit("web"))
	f := c.FailAs("n1", "0.0.0.0:80", stage.Unit("web"))
	f.Self, f.UnitSince = true, stage.Now.Add(-time.Hour)
	if got := c.Findings(); len(got) != 1 || got[0].Kind != drift.BindConflict || !strings.Contains(got[0].Fix, "kill 812") {
		t.Errorf("%+v", got)
	}
}

func TestEachVictimOfOneHolderHasAFinding(t *testing.T) {
	c := stage.New("n1")
	c.Listen("n1", "0.0.0.0:80", stage.Unit("holder"))
	c.FailAs("n1", "0.0.0.0:80", stage.Unit("etcd"))
	for _, name := range []string{"web", "web", "shop"} {
		c.Fail(stage.Crash(c.HostPod(name, "n1")), "0.0.0.0:80")
	}
	var got []string
	for _, f := range c.Findings() {
		got = append(got, f.Subject.Stable())
	}
	if slices.Sort(got); !slices.Equal(got, []string{"apps/Deployment/shop", "apps/Deployment/web", "etcd.service"}) {
		t.Errorf("the subjects are %q", got)
	}
}
