//go:build linux

package rulesets

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/traffic"
	"github.com/portdrift/portdrift/internal/host"
	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/view"
)

// patience is how long a packet that should arrive is waited for. A veth almost always delivers within the send.
const patience = 100 * time.Millisecond

// testNode is the node, its surroundings, and the scanner that reads it.
type testNode struct {
	network  *network
	recorder *recorder
	scanner  *host.Scanner
}

func newTestNode(t *testing.T) *testNode {
	network := newNetwork(t)
	n := &testNode{network: network, recorder: newRecorder(t, network)}
	var err error
	n.scanner, err = host.New(host.Options{Once: true})
	hosttest.Must(t, err)
	t.Cleanup(func() { n.scanner.Close() })
	return n
}

// try loads the rule set and sends its packets.
func (n *testNode) try(t *testing.T, set ruleSet) (trials []trial) {
	set.load(t)
	packets := n.network.send(t, set.destinations)
	paths := n.predict(t, set)
	for _, p := range packets {
		i := slices.IndexFunc(paths, func(path traffic.Path) bool { return path.Destination == p.to })
		if i < 0 {
			t.Fatalf("%s has no path\n%s", p.to, set)
		}
		trials = append(trials, newTrial(p, paths[i]))
	}
	n.observe(t, trials)
	return trials
}

func (n *testNode) predict(t *testing.T, set ruleSet) []traffic.Path {
	trace := n.scanner.Trace(t.Context(), port.TraceRequest{Packets: set.destinations})
	if trace.PathGap != "" {
		t.Fatalf("the trace has a gap: %s\n%s", trace.PathGap, set)
	}
	snapshot, _ := n.scanner.Scan()
	now, node := time.Now(), &object.Node{Name: "node"}
	v := view.New(now, object.NewStore(object.Set{Nodes: []*object.Node{node}}))
	v.Reports.Set(node.Name, &view.Report{Agents: []view.Agent{{Snapshot: snapshot, LastSeen: now}}, LastSeen: now})
	v.Traces = map[string]*port.Trace{node.Name: &trace}
	return traffic.Paths(v.Node(node))
}

func (n *testNode) observe(t *testing.T, trials []trial) {
	arrivals := map[uint16]arrival{}
	awaited := func(tr trial) bool { return !tr.arrived() && !tr.mayBeLost() }
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		n.recorder.collect(t, arrivals)
		for i := range trials {
			if a, arrived := arrivals[trials[i].from.Port()]; arrived {
				trials[i].arrival = a
				delete(arrivals, trials[i].from.Port())
			}
		}
		if len(arrivals) > 0 {
			t.Fatalf("packets arrived after they were counted as lost, or from another source port: %v", arrivals)
		}
		if !slices.ContainsFunc(trials, awaited) || time.Now().After(deadline) {
			return
		}
	}
}

// explain describes a wrong prediction, with the fewest rules that still give one for that destination.
func (n *testNode) explain(t *testing.T, set ruleSet, failure trial) string {
	set.destinations = []port.Destination{failure.to}
	set = set.shrink(func(smaller ruleSet) bool {
		trials := n.try(t, smaller)
		i := slices.IndexFunc(trials, trial.wrong)
		if i >= 0 {
			failure = trials[i]
		}
		return i >= 0
	})
	return fmt.Sprint(failure, set)
}
