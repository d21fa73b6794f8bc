package answer

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/view"
	"github.com/portdrift/portdrift/internal/server/findings"
	"github.com/portdrift/portdrift/internal/server/state"
	"github.com/portdrift/portdrift/internal/server/turn"
	"github.com/portdrift/portdrift/internal/testenv"
)

func wait(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// agent answers after a delay, with one flow for each packet.
type agent struct {
	delay time.Duration
	err   error
}

func (a *agent) Probe(ctx context.Context, _ port.Ranges) (port.Probe, error) {
	return port.Probe{}, wait(ctx, a.delay)
}

func (a *agent) Trace(ctx context.Context, request port.TraceRequest) (port.Trace, error) {
	return port.Trace{Flows: make([]port.Flows, len(request.Packets))}, errors.Join(wait(ctx, a.delay), a.err)
}

// cluster treats a Service as its name says.
type cluster struct{}

func (cluster) Backends(ctx context.Context, ref object.Ref) (*object.Backends, error) {
	switch ref.Name {
	case "forbidden":
		return nil, errors.New("no right")
	case "web":
		return &object.Backends{Ports: make([]object.BackendPort, 2)}, wait(ctx, 900*time.Millisecond)
	default:
		return nil, wait(ctx, time.Hour)
	}
}

func service(name string) object.Ref { return object.Ref{Kind: object.KindService, Name: name} }

var question = query.Why{Places: []query.Place{{Port: 80}}}

// newAnswerer plans the Services, and for every node a packet for each port of the Service "web".
func newAnswerer(agents map[string]*agent, services ...string) *Answerer {
	s := state.New(state.Options{})
	s.Load(object.Set{Nodes: []*object.Node{{Name: "silent"}}})
	for name, agent := range agents {
		s.SetNode(&object.Node{Name: name})
		s.Report(name, agent, &port.Snapshot{Read: port.NodeSources(), Traces: name != "old"})
	}
	a := New(s, findings.New(s, findings.Options{}))
	a.planBackends = func(view.Selection, query.Why) (refs []object.Ref) {
		for _, name := range services {
			refs = append(refs, service(name))
		}
		return refs
	}
	a.planTraces = func(selected view.Selection, _ query.Why) map[string]port.TraceRequest {
		var request port.TraceRequest
		if web := selected.Backends[service("web")]; web != nil {
			request.Packets = make([]port.Destination, len(web.Ports))
		}
		requests := map[string]port.TraceRequest{}
		for _, node := range selected.Nodes {
			requests[node.Name] = request
		}
		return requests
	}
	return a
}

func TestWhyRestsOnBackendsTracesAndProbes(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		a := newAnswerer(map[string]*agent{
			"good": {delay: 2 * time.Second}, "frozen": {delay: time.Hour}, "broken": {err: errors.New("gone")}, "old": {},
		}, "web", "web", "forbidden", "slow")
		a.SetBackendSource(cluster{})
		began := time.Now()
		got, err := a.traced(t.Context(), question)
		if took := time.Since(began); err != nil || took != 4*time.Second {
			t.Fatalf("got %v after %s, want 1s for Backends and 3s for probes and traces together", err, took)
		}
		const late = "the agent did not answer a trace within 3s"
		traces := map[string]*port.Trace{
			"good": {Flows: make([]port.Flows, 2)}, "frozen": {PathGap: late, FlowGap: late}, "broken": {PathGap: "gone", FlowGap: "gone"},
		}
		backends := map[object.Ref]*object.Backends{
			service("web"): {Ports: make([]object.BackendPort, 2)}, service("forbidden"): {Gap: "no right"},
			service("slow"): {Gap: "the API server did not give the Service's endpoints within 1s"},
		}
		addrs := cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{})
		if diff := cmp.Diff(traces, got.Traces, addrs) + cmp.Diff(backends, got.Backends, addrs); diff != "" {
			t.Error(diff)
		}
		if probed := slices.Sorted(maps.Keys(got.Probes)); !slices.Equal(probed, []string{"broken", "frozen", "good", "old"}) {
			t.Errorf("probed %v", probed)
		}
		if _, err := a.state.Trace(t.Context(), "old", port.TraceRequest{}); err == nil {
			t.Error("an old agent can be sent a trace")
		}
	})
}

func TestWithoutASourceThereAreNoBackends(t *testing.T) {
	got, err := newAnswerer(map[string]*agent{"good": {}}, "web").traced(t.Context(), question)
	if err != nil || len(got.Backends) > 0 || len(got.Traces) != 1 {
		t.Errorf("got the Backends %v, the traces %v and %v", got.Backends, got.Traces, err)
	}
}

func TestManyServicesShareOneTimeout(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		var names []string
		for i := range 3 * maxReads {
			names = append(names, strconv.Itoa(i))
		}
		a, began := newAnswerer(nil, names...), time.Now()
		a.SetBackendSource(cluster{})
		got, err := a.traced(t.Context(), question)
		if err != nil || len(got.Backends) != len(names) || time.Since(began) != backendsTimeout || len(a.reading) > 0 {
			t.Fatalf("got %d Backends and %v after %s", len(got.Backends), err, time.Since(began))
		}
		for ref, backends := range got.Backends {
			if backends.Gap == "" {
				t.Errorf("%s has no gap", ref)
			}
		}
	})
}

func TestWhyWaitsOutsideItsTurn(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		a, turns := newAnswerer(map[string]*agent{"frozen": {delay: time.Hour}}, "slow"), turn.New(1)
		a.SetBackendSource(cluster{})
		done := make(chan error)
		go func() {
			done <- turns.Do(t.Context(), 0, func(ctx context.Context) error {
				_, err := a.Why(ctx, question)
				return err
			})
		}()
		for _, pause := range []time.Duration{backendsTimeout / 2, backendsTimeout} {
			time.Sleep(pause)
			began := time.Now()
			if err := turns.Continue(t.Context(), func() {}); err != nil || time.Since(began) > 0 {
				t.Errorf("another question got %v after %s", err, time.Since(began))
			}
		}
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}
