//go:build linux

package host

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv"
)

// hookedScanner is a scanner whose hooks are on a cgroup of the test's own.
type hookedScanner struct {
	*Scanner
	t       *testing.T
	root    string
	barrier *hosttest.Child
	next    uint16
}

func newHookedScanner(t *testing.T) *hookedScanner {
	t.Helper()
	root := hosttest.CgroupRoot(t)
	hosttest.Cgroup(t, root, "system.slice")
	hosttest.Cgroup(t, root, "kubepods")
	scanner := newScanner(t, Options{CgroupRoot: root, BindHooks: true})
	if gap := gapOf(scan(scanner), port.SourceBinds); gap != "" {
		testenv.Skip(t, gap)
	}
	h := &hookedScanner{Scanner: scanner, t: t, root: root, next: 1}
	h.barrier = h.unit("barrier")
	return h
}

func (h *hookedScanner) unit(name string) *hosttest.Child {
	return hosttest.Child{Name: name, Cgroup: hosttest.Cgroup(h.t, h.root, "system.slice/"+name+".service")}.Start(h.t)
}

// failures returns the failed binds once all earlier binds are processed. They are processed in order, so it
// makes one more bind fail and waits for that.
func (h *hookedScanner) failures() []port.FailedBind {
	h.t.Helper()
	h.next++
	h.barrier.Do(h.t, fmt.Sprint("udp4 192.0.2.1:", h.next))
	snapshot := await(h.t, h.Scanner, "the last bind", func(snapshot *port.Snapshot) bool {
		return slices.ContainsFunc(snapshot.FailedBinds, func(f port.FailedBind) bool { return f.Port == h.next })
	})
	return slices.DeleteFunc(slices.Clone(snapshot.FailedBinds), func(f port.FailedBind) bool {
		return f.Owner.Unit == "barrier.service"
	})
}

func (h *hookedScanner) onlyFailure() port.FailedBind {
	h.t.Helper()
	failures := h.failures()
	if len(failures) != 1 {
		h.t.Fatalf("got %+v, want one failed bind", failures)
	}
	return failures[0]
}

func TestRecordsTheFailedBindsOfACrashLoop(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	holder := h.unit("dnsmasq")
	holder.Do(t, "tcp4 :53")
	for restart, digit := range []string{"a", "b"} {
		cgroup := containerCgroup(t, h.root, digit)
		cache := hosttest.Child{Name: "node-cache", Cgroup: cgroup}.Start(t)
		// It gets one address on each start, which must not count as recovery.
		cache.Do(t, "tcp6 [::1]:53; tcp4 127.0.0.10:53")
		failure := h.onlyFailure()
		equal(t, "bind", failure.Bind, hosttest.At(port.TCP, "127.0.0.10:53"))
		equal(t, "owner", failure.Owner, port.Owner{
			PID: cache.PID(), Process: "node-cache", PodUID: podUID, ContainerID: containerID(digit),
		})
		equal(t, "count", failure.Count, uint32(restart+1))
		if len(failure.Holders) != 1 || failure.Holders[0].Owner.Unit != "dnsmasq.service" {
			t.Errorf("holders are %+v", failure.Holders)
		}
		cache.Stop()
		hosttest.Must(t, os.Remove(cgroup))
		equal(t, "pid after the crash", h.onlyFailure().Owner.PID, 0)
	}
	if total := h.Usage().FailedBinds; total != uint64(2+h.next-1) {
		t.Errorf("counted %d failed binds, with %d by the barrier", total, h.next-1)
	}

	holder.Stop()
	hosttest.Child{Name: "node-cache", Cgroup: containerCgroup(t, h.root, "c")}.Start(t).Do(t, "tcp4 127.0.0.10:53")
	equal(t, "after recovery", h.failures(), nil)
}

func TestHarmlessFailures(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	if h.unit("both").Do(t, "tcp4 :80; tcp4 192.0.2.1:80; tcp6 [2001:db8::1]:80") || h.unit("anyport").Do(t, "tcp4 192.0.2.1:0") {
		t.Fatal("a bind that should fail has worked")
	}
	equal(t, "missing addresses and port 0", h.failures(), nil)

	h.unit("searcher").Do(t, "tcp :80; tcp :81")
	equal(t, "moved on", h.onlyFailure().MovedOn, true)
}

func TestFailureWithoutAHolder(t *testing.T) {
	testenv.Root(t)
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	h := newHookedScanner(t)
	lost := h.unit("lost")
	lost.Do(t, "udp6 [2001:db8::1]:53")
	failure := h.onlyFailure()
	equal(t, "holders", failure.Holders, nil)
	equal(t, "owner, from inside a pid namespace", failure.Owner,
		port.Owner{PID: lost.PID(), Process: "lost", Unit: "lost.service"})
}

func TestIgnoresOtherNetworkNamespaces(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	pod := hosttest.Child{Name: "pod", Cgroup: containerCgroup(t, h.root, "a"), OwnNetwork: true}.Start(t)
	equal(t, "a bind of an address that the pod lacks", pod.Do(t, "tcp6 [2001:db8::1]:80"), false)
	equal(t, "failures", h.failures(), nil)
}

func TestSuccessfulBindWakesTheScanner(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	h.unit("web").Do(t, "tcp :80")
	for _, purpose := range []string{"the bind", "a listen() that comes late"} {
		select {
		case <-h.Wake():
		case <-time.After(20 * time.Second):
			t.Fatal("no wake for " + purpose)
		}
	}
}

func TestFloodOfBindsInOneCgroupHidesNoneInAnother(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	storm, victim := h.unit("storm"), h.unit("victim")
	for round := range 10 {
		var requests []string
		for i := range 1000 {
			requests = append(requests, fmt.Sprint("udp4 192.0.2.1:", 10000+1000*round+i))
		}
		storm.Do(t, strings.Join(requests, ";"))
		if round == 8 {
			victim.Do(t, "tcp4 192.0.2.1:80")
		}
	}
	equal(t, "a good bind in the storm", storm.Do(t, "udp4 :9"), true)
	failures := h.failures()
	if len(failures) > port.MaxFailedBinds || failures[0].Owner.Unit != "victim.service" {
		t.Errorf("%d failures, the first of them %+v", len(failures), failures[0])
	}
	await(t, h.Scanner, "the caveat", func(s *port.Snapshot) bool { return strings.Contains(gapOf(s, port.SourceBinds), "only some") })
}

func TestHooksThatCannotLoad(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	scanner := newScanner(t, Options{CgroupRoot: t.TempDir(), BindHooks: true})
	hosttest.Listen(t, hosttest.At(port.TCP, "0.0.0.0:80"))
	wantGap(t, scan(scanner), port.SourceBinds, false, "no cgroup v2 hierarchy")
	equal(t, "owner", ownerOn(scan(scanner), 80).PID, int32(os.Getpid()))
	if scanner.Wake() != nil {
		t.Error("there is a wake channel")
	}
}

func TestFallingBackToPortZero(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	h.unit("holder").Do(t, "tcp :80; udp :80")
	for name, requests := range map[string]string{
		"serves-tcp": "tcp :80; tcp :0", "serves-udp": "udp :80; udp :0",
		"other-protocol": "tcp :80; udp :0", "client": "tcp :80; bind 0.0.0.0:0", "brief": "udp :80; try udp :0", "before": "tcp :0; tcp :80",
	} {
		h.unit(name).Do(t, requests)
	}
	ended := h.unit("serves-next")
	ended.Do(t, "tcp :80")
	h.failures()
	ended.Stop()
	h.unit("serves-next").Do(t, "tcp :0")
	failures := h.failures()
	equal(t, "failures", len(failures), 7)
	for _, f := range failures {
		serves := strings.HasPrefix(f.Owner.Unit, "serves-")
		if f.MovedOn != serves || serves && ownerOn(scan(h.Scanner), f.Fallback).Unit != f.Owner.Unit {
			t.Errorf("%s: moved on %t, to port %d", f.Owner.Unit, f.MovedOn, f.Fallback)
		}
	}
}

func TestBindThatAnotherProgramRefuses(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	h.unit("alone").Do(t, "try tcp4 :30080")
	equal(t, "a socket that is closed at once, with no other program", h.failures(), nil)

	hosttest.ProtectPort(t, h.root, 30080)
	h.unit("allowed").Do(t, "tcp4 :80; udp4 :80; bind 0.0.0.0:81")
	equal(t, "the bind works", h.unit("refused").Do(t, "tcp4 :30080"), false)
	if f := h.onlyFailure(); !f.MaybeRefused || f.Owner.Unit != "refused.service" || f.Port != 30080 {
		t.Errorf("got %+v", f)
	}
	pasted, err := local(t, h.Scanner).Why(t.Context(), query.Why{Places: []query.Place{{Port: 30080}}, Pasted: true})
	hosttest.Must(t, err)
	if pasted.Verdict != report.Unknown || !pasted.Coverage.Lacks(port.SourceBinds) {
		t.Errorf("got %s, with %+v", pasted.Summary, pasted.Coverage.Gaps)
	}
}

func TestNextAgentAdoptsWhatStillHolds(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	stays, leaves := h.unit("stays"), h.unit("leaves")
	stays.Do(t, "tcp4 :81")
	leaves.Do(t, "tcp4 :82; tcp4 :83; tcp4 :84")
	crashed, runsOn, over, cured := h.unit("crashed"), h.unit("runs-on"), h.unit("over"), h.unit("cured")
	for i, victim := range []*hosttest.Child{crashed, runsOn, over, cured} {
		victim.Do(t, fmt.Sprint("tcp4 :", 81+i))
	}
	earlier := h.failures()
	equal(t, "failures", len(earlier), 4)
	for _, child := range []*hosttest.Child{leaves, crashed, over} {
		child.Stop()
	}
	cured.Do(t, "tcp4 :84")

	next := newScanner(t, Options{CgroupRoot: h.root, BindHooks: true})
	if since := scan(next).BindsSince; !since.After(earlier[0].Last) {
		t.Errorf("it claims to have seen binds since %s", since)
	}
	next.Adopt(earlier)
	want := earlier[:2]
	want[0].Owner.PID, want[0].UnitSince = 0, time.Time{}
	equal(t, "adopted", await(t, next, "two failures", func(s *port.Snapshot) bool { return len(s.FailedBinds) == 2 }).FailedBinds, want)
	runsOn.Do(t, "tcp4 :82")
	await(t, next, "the server's recovery", func(s *port.Snapshot) bool { return len(s.FailedBinds) == 1 })
}
