package server

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/server/findings"
	"github.com/portdrift/portdrift/internal/server/state"
	"github.com/portdrift/portdrift/internal/testenv"
)

var (
	loopback = netip.MustParseAddr("127.0.0.1")
	nodeA    = object.Ref{Kind: object.KindNode, Name: "a"}
)

// Behind each fault a conflict is cured, a pod is replaced and a new daemon starts.
func TestFaultsEndAsAFreshStart(t *testing.T) {
	oldWeb, newWeb := hostPod("web-1", "a", 80), hostPod("web-2", "a", 80)
	before := object.Set{Nodes: []*object.Node{{Name: "a"}}, Pods: []*object.Pod{crashing("cache", "a", 53), oldWeb}}
	after := object.Set{Nodes: before.Nodes, Pods: []*object.Pod{hostPod("cache", "a", 53), newWeb}}
	socketsAfter := []port.Socket{socketOf(after.Pods[0]), socketOf(newWeb), daemon(111), daemon(9000)}
	relist := func(s *scene) { s.Delete(oldWeb.Ref()); s.Load(after) }
	for name, fault := range map[string]func(*scene, *agent) (heal func()){
		"agent killed": func(s *scene, a *agent) func() {
			a.leave()
			relist(s)
			return func() { s.join("a", socketsAfter...) }
		},
		"agent frozen": func(s *scene, a *agent) func() {
			a.freeze(true)
			relist(s)
			return func() { a.freeze(false) }
		},
		"partition, with the old stream half open": func(s *scene, a *agent) func() {
			a.freeze(true)
			s.SetNode(&object.Node{Name: "a", KubeletSilent: true})
			return func() { s.join("a", socketsAfter...); relist(s) }
		},
		"sockets unreadable": func(s *scene, a *agent) func() {
			a.reads([]port.Source{port.SourceForwards, port.SourceBinds})
			a.freeze(true)
			relist(s)
			return func() { a.freeze(false) }
		},
		"API server down": func(s *scene, _ *agent) func() {
			s.SetStale("down")
			return func() { relist(s) }
		},
		"kubelet silent": func(s *scene, _ *agent) func() {
			s.SetNode(&object.Node{Name: "a", KubeletSilent: true})
			return func() { relist(s) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.FakeClock(t, func(t *testing.T) {
				s := start(t, before)
				a := s.join("a", daemon(53), socketOf(oldWeb), daemon(111))
				s.after(grace+soon, "opened BindConflict a:53", "opened UndeclaredBind a:111")

				heal := fault(s, a)
				a.holds(socketsAfter...)
				s.after(10 * time.Minute)
				s.wantWhy(8080, report.Unknown)
				if got := s.drift(query.Drift{}); len(got.Findings) != 2 || len(got.Coverage.Gaps) == 0 {
					t.Errorf("during the fault: %d findings, and the gaps %v", len(got.Findings), got.Coverage.Gaps)
				}

				heal()
				fresh := start(t, after)
				fresh.join("a", socketsAfter...)
				changes := s.wait(grace + 2*soon)
				if slices.Sort(changes); !slices.Equal(changes, []string{"opened UndeclaredBind a:9000", "resolved BindConflict a:53"}) {
					t.Errorf("after the fault: %q", changes)
				}
				all := query.Drift{All: true}
				if diff := cmp.Diff(fresh.drift(all), s.drift(all), cmpopts.IgnoreTypes(time.Time{}, &report.FindingReasons{})); diff != "" {
					t.Error(diff)
				}
			})
		})
	}
}

func TestAReleaseDuringAGapGetsNoExactTime(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		s := start(t, object.Set{Nodes: []*object.Node{{Name: "a"}}})
		a := s.join("a", daemon(53), daemon(111))
		s.wait(soon)
		a.leave()
		s.wait(time.Hour)
		a = s.join("a", daemon(111))
		s.wait(soon)
		a.holds()
		s.wait(soon)
		for number, want := range map[uint16]string{53: "0.0.0.0:53, and released it before", 111: "0.0.0.0:111 until"} {
			if got := must(json.Marshal(s.wantWhy(number, report.VerdictFree))); !strings.Contains(string(got), want) {
				t.Errorf("no %q in %s", want, got)
			}
		}
	})
}

func TestAnAPIOutageOpensNothingEvenWithoutGrace(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		old, replacement := hostPod("web-1", "a", 80), hostPod("web-2", "a", 81)
		s := startWithGrace(t, object.Set{Nodes: []*object.Node{{Name: "a"}}, Pods: []*object.Pod{old}}, 0)
		a := s.join("a", socketOf(old))
		s.after(soon)
		s.SetStale("down")
		a.holds(socketOf(replacement), daemon(53))
		s.after(time.Minute)
		s.Delete(old.Ref())
		s.SetPod(replacement)
		s.SetStale("")
		s.after(soon, "opened UndeclaredBind a:53")
	})
}

func TestStalledReconcilingHoldsUpNothingElse(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		unblock := make(chan struct{})
		s := &scene{t: t, Core: New(state.Options{}, findings.Options{OnChange: func(report.Change) { <-unblock }})}
		s.Load(object.Set{Nodes: []*object.Node{{Name: "a"}}})
		go s.Run(t.Context())
		a := s.join("a")
		s.wait(time.Hour)
		if s.Stalled() {
			t.Error("an idle tracker counts as stalled")
		}
		a.holds(daemon(53))
		s.wait(time.Minute)
		s.wantWhy(53, report.Blocked)
		if o := s.Overview(10); !s.Stalled() || o.Nodes[0].State != report.Reporting {
			t.Errorf("while it is blocked, stalled is %t and the node is %s", s.Stalled(), o.Nodes[0].State)
		}
		close(unblock)
		s.wait(soon)
		if s.Stalled() {
			t.Error("it still counts as stalled")
		}
	})
}

func TestAViewNeverChanges(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		pod := hostPod("web", "a", 80)
		s.SetPod(pod)
		a := s.join("a", socketOf(pod))
		v := s.View()
		s.Delete(pod.Ref())
		s.SetPod(hostPod("other", "a", 81))
		a.holds()
		a.leave()
		s.Delete(nodeA)
		s.SetStale("down")
		s.wait(time.Hour)
		if n := v.Node(v.Objects.Node("a")); !n.ClaimsKnown || !slices.Equal(n.Pods, []*object.Pod{pod}) || len(n.Snapshot.Sockets) != 1 {
			t.Errorf("got %+v", n)
		}
	})
}

func TestLostOwnersResolveNothing(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		a := s.join("a", daemon(53))
		s.after(grace+soon, "opened UndeclaredBind a:53")
		a.reads([]port.Source{port.SourceSockets, port.SourceForwards, port.SourceBinds}, listener(53, port.Owner{}))
		if changes := s.wait(time.Minute); slices.Contains(changes, "resolved UndeclaredBind a:53") {
			t.Errorf("the socket is still there, and yet: %q", changes)
		}
		s.wantGaps("a/owners")
	})
}

func TestNodeDeletedAndRecreated(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		a := s.join("a", daemon(53))
		s.after(grace+soon, "opened UndeclaredBind a:53")
		s.Delete(nodeA)
		s.after(deletedNodeTTL - soon)
		s.SetNode(&object.Node{Name: "a"})
		s.after(5 * time.Minute)

		s.Delete(nodeA)
		a.leave()
		s.after(deletedNodeTTL+soon, "resolved UndeclaredBind a:53")
		if s.View().Reports.Len() > 0 {
			t.Error("something is kept of a node that has gone")
		}
		s.SetNode(&object.Node{Name: "a"})
		s.wantGaps("a/agent")
		s.join("a", daemon(54))
		s.after(grace+soon, "opened UndeclaredBind a:54")
	})
}

func TestTwoAgentsForOneNode(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		older := s.join("a", daemon(53))
		s.after(grace+soon, "opened UndeclaredBind a:53")
		newer := s.join("a", daemon(53))
		older.holds()
		s.after(5 * time.Minute)

		newer.freeze(true)
		s.after(heartbeatTimeout+resolveAfter+soon, "resolved UndeclaredBind a:53")
		s.wantGaps()

		newer.freeze(false)
		older.leave()
		s.after(10*time.Second+grace+soon, "opened UndeclaredBind a:53")
		newer.leave()
		s.wantGaps("a/agent")
	})
}

func TestCoverage(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		s.SetNode(&object.Node{Name: "silent"})
		s.SetNode(&object.Node{Name: "windows", Unsupported: true})
		s.join("a").reads(port.NodeSources()[:3])
		s.join("stranger")
		s.after(soon)
		s.wantGaps("a/binds", "silent/agent")
		if c := s.drift(query.Drift{}).Coverage; c.Nodes != 3 || c.Reporting != 1 || c.Unsupported != 1 {
			t.Errorf("got %+v", c)
		}
	})
}
