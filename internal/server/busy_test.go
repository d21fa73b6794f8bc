package server

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/expected"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/server/findings"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

// serves gives one daemon the ports.
func (a *agent) serves(ranges ...port.Range) {
	block := port.Block{Socket: daemon(0), Ports: port.SetOf(ranges...)}
	a.with(func() { a.snapshot = &port.Snapshot{Blocks: []port.Block{block}, Read: port.NodeSources()} })
}

func (s *scene) wantOpen(want ...string) {
	s.t.Helper()
	var got []string
	for _, f := range s.drift(query.Drift{}).Findings {
		got = append(got, f.Place())
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the open findings are %q, want %q", got, want)
	}
}

func TestMovingRangeIsOneFindingThroughout(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		a := s.join("a")
		var changes []string
		for second := range uint16(120) {
			// No port lasts as long as the grace.
			a.serves(port.Range{From: 10_000 + 100*second, To: 11_999 + 100*second})
			changes = append(changes, s.wait(time.Second)...)
		}
		if len(changes) != 1 {
			t.Errorf("got the changes %q", changes)
		}
		s.wantOpen("21900-23899/TCP")
		if entries := s.Overview(100).Entries; len(entries) != 1 || !entries[0].Many {
			t.Errorf("the series are %+v", entries)
		}
		s.SetService(&object.Service{Name: "shop", Ports: []object.ServicePort{{Protocol: port.TCP, NodePort: 22_000}}})
		s.after(grace+soon, "opened ShadowedListener a:22000")
		a.holds()
		s.after(resolveAfter+soon, "resolved ShadowedListener a:22000", "resolved UndeclaredBind a:21900")
	})
}

func TestCrossingTheLimitIsNoAllClear(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		a := s.join("a", daemon(1), daemon(2))
		s.wait(grace + soon)
		since := s.drift(query.Drift{}).Findings[0].Since
		a.serves(port.Range{From: 1, To: 33})
		s.after(soon, "opened UndeclaredBind a:1", "superseded UndeclaredBind a:1", "superseded UndeclaredBind a:2")
		for _, last := range []uint16{32, 34, 17, 33} {
			a.serves(port.Range{From: 1, To: last})
			s.after(time.Minute)
		}
		a.holds(daemon(1), daemon(2))
		s.wait(soon)
		s.wantOpen("1-33/TCP")
		s.wait(resolveAfter)
		s.wantOpen("1/TCP", "2/TCP")
		if now := s.drift(query.Drift{}).Findings[0].Since; !now.Equal(since) {
			t.Errorf("it began at %s, and now at %s", since, now)
		}
	})
}

func TestOneEntryAcceptsARangeAndNothingBeyond(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		a := s.join("a")
		a.serves(port.One(3478), port.Range{From: 10_003, To: 10_950}, port.Range{From: 11_000, To: 11_996})
		s.wait(grace + soon)
		list := expected.For(s.drift(query.Drift{}).Findings)
		var printed bytes.Buffer
		if err := list.Write(&printed); err != nil || len(list) != 1 || !bytes.Contains(printed.Bytes(), []byte("[3478, 10000-12000]")) {
			t.Fatalf("got %v:\n%s", err, &printed)
		}
		s.SetExpected(expected.File{List: list})
		s.after(soon, "changed UndeclaredBind a:3478")
		s.wantOpen()

		a.serves(port.One(5060), port.Range{From: 10_000, To: 12_000})
		s.after(grace+soon, "opened UndeclaredBind a:5060")
		a.serves(port.Range{From: 10_000, To: 12_999})
		s.wait(grace + soon)
		s.wantOpen("12001-12999/TCP")
		if state := s.drift(query.Drift{}).Expected; len(state.Unmatched) > 0 {
			t.Errorf("the entry counts as unused: %+v", state)
		}
	})
}

func TestOnlyFindingsOnUnlistedPortsStayOpen(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		a := s.join("a", daemon(53), daemon(80))
		s.wait(grace + soon)
		a.with(func() {
			a.snapshot = &port.Snapshot{Read: port.NodeSources(), Unlisted: map[port.Protocol]port.Set{port.TCP: port.SetOf(port.One(80))}}
		})
		s.after(time.Minute, "resolved UndeclaredBind a:53")
	})
}

func TestNodeWithALongDeclaredRangeIsReconciledLessOften(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		pod := hostPod("rtp", "a", 10_000)
		s.SetPod(stage.Declare(pod, port.TCP, port.Range{From: 10_001, To: 19_999}))
		a, rounds := s.join("a"), map[*findings.NodeFindings]bool{}
		for second := range uint16(60) {
			a.holds(daemon(53), listener(10_000+second, socketOf(pod).Owner))
			s.wait(time.Second)
			rounds[s.Snapshot().Node("a")] = true
		}
		s.wantOpen("53/TCP")
		if len(rounds) > 13 {
			t.Errorf("it was reconciled %d times in a minute", len(rounds))
		}
		a.holds()
		s.wait(10*time.Second + soon)
		s.wantOpen()
	})
}
