//go:build linux

package host

import (
	"os"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

// crash runs a unit that exits after some requests, and removes its cgroup as systemd does.
func (h *hookedScanner) crash(name, requests string) {
	h.unit(name).Crash(h.t, requests)
	hosttest.Must(h.t, os.Remove(h.root+"/system.slice/"+name+".service"))
}

func (h *hookedScanner) failuresByUnit() map[string]port.FailedBind {
	byUnit := map[string]port.FailedBind{}
	for _, f := range h.failures() {
		byUnit[f.Owner.Unit] = f
	}
	return byUnit
}

func failureOn(snapshot *port.Snapshot, number uint16) port.FailedBind {
	for _, f := range snapshot.FailedBinds {
		if f.Port == number {
			return f
		}
	}
	return port.FailedBind{}
}

func TestProgramsThatCollideWithThemselves(t *testing.T) {
	t.Run("in the node's pid namespace", func(t *testing.T) { collideWithThemselves(t, hosttest.Isolated) })
	t.Run("in another", func(t *testing.T) { collideWithThemselves(t, hosttest.IsolatedAsInit) })
}

func collideWithThemselves(t *testing.T, isolated func(*testing.T, ...string) bool) {
	testenv.Root(t)
	if !isolated(t) {
		return
	}
	h := newHookedScanner(t)
	slow, master, runsOn, closed := h.unit("slow"), h.unit("family"), h.unit("runs-on"), h.unit("closed")
	slow.Do(t, "tcp4 :80")
	h.crash("tcp", "tcp4 :81; tcp4 :81")
	h.crash("udp", "udp4 127.0.0.1:82; udp4 :82")
	h.crash("dual", "tcp :83; tcp4 :83")
	h.crash("unheard", "bind 0.0.0.0:84; bind 127.0.0.1:84")
	master.Do(t, "tcp4 :85")
	h.failures()
	h.unit("family").Crash(t, "tcp4 :85")
	equal(t, "the second bind works", runsOn.Do(t, "tcp4 :86; tcp :86"), false)
	closed.Do(t, "try tcp4 :87")
	h.unit("holder").Do(t, "tcp4 :87")
	closed.Crash(t, "tcp4 :87")
	h.crash("lacks", "try tcp :88; tcp6 [2001:db8::1]:88")
	time.Sleep(1200 * time.Millisecond)
	slow.Crash(t, "tcp4 :80")

	got := h.failuresByUnit()
	for name, addr := range map[string]string{
		"slow": "0.0.0.0", "tcp": "0.0.0.0", "udp": "127.0.0.1", "dual": "::", "unheard": "0.0.0.0", "family": "0.0.0.0", "runs-on": "0.0.0.0",
	} {
		f := got[name+".service"]
		if !f.Self || f.Sibling != (name == "family") || f.Count != 1 || (f.Owner.PID != 0) != (name == "runs-on") || len(f.Holders) != 1 ||
			f.Holders[0].Addr.String() != addr || f.Holders[0].Key != f.Key || f.Holders[0].Owner.Unit != f.Owner.Unit {
			t.Errorf("%s: got %#v", name, f)
		}
	}
	if f := got["closed.service"]; f.Self || len(f.Holders) != 1 || f.Holders[0].Owner.Unit != "holder.service" {
		t.Errorf("after closing its own socket: got %#v", f)
	}
	equal(t, "failures", len(got), 8)
	equal(t, "counted, but for the barrier", h.Usage().FailedBinds-uint64(h.next-1), 7)
}

func TestCorrectedProgramClearsItsCollision(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	h.crash("web", "tcp4 :80; tcp4 :80")
	next := h.unit("web")
	next.Do(t, "tcp4 :80")
	equal(t, "count after the next run's first bind", h.onlyFailure().Count, 1)
	next.Crash(t, "tcp4 :80")
	equal(t, "count", h.onlyFailure().Count, 2)
	h.unit("web").Do(t, "tcp4 :80")
	await(t, h.Scanner, "the end of the failure", func(s *port.Snapshot) bool { return failureOn(s, 80).Count == 0 })
}

func TestUnitOfAFailure(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	h.unit("holder").Do(t, "tcp4 :2379")
	for range 5 {
		h.crash("etcd", "tcp4 :2379")
	}
	f := h.onlyFailure()
	if f.Owner.Unit != "etcd.service" || f.Count != 5 || !f.UnitSince.IsZero() {
		t.Errorf("after five tries: %+v", f)
	}

	// startIn gives the bounds of a process's start, which the kernel has in hundredths of a second.
	startIn := func(cgroup string) (child *hosttest.Child, within func(time.Time) bool) {
		from := time.Now().Add(-20 * time.Millisecond)
		child = hosttest.Child{Name: "etcd", Cgroup: hosttest.Cgroup(t, h.root, cgroup)}.Start(t)
		to := time.Now().Add(20 * time.Millisecond)
		return child, func(at time.Time) bool { return at.After(from) && at.Before(to) }
	}
	first, isFirsts := startIn("system.slice/etcd.service")
	time.Sleep(100 * time.Millisecond)
	second, isSeconds := startIn("system.slice/etcd.service/worker")
	since := func(check func(time.Time) bool) func(*port.Snapshot) bool {
		return func(s *port.Snapshot) bool { return check(failureOn(s, 2379).UnitSince) }
	}
	before := failureOn(await(t, h.Scanner, "the first process's start", since(isFirsts)), 2379).UnitSince
	equal(t, "at a later scan", h.onlyFailure().UnitSince, before)
	first.Stop()
	await(t, h.Scanner, "the second's", since(isSeconds))
	second.Stop()
	await(t, h.Scanner, "no process", since(time.Time.IsZero))
}
