package stream

import (
	"context"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

// inspectedNodes is a Sink that passes on what it is told.
type inspectedNodes chan receivedReport

func (c inspectedNodes) Report(node string, agent port.Prober, snapshot *port.Snapshot) {
	c <- receivedReport{node, agent, snapshot}
}
func (inspectedNodes) Heartbeat(string, port.Prober, port.Usage) {}
func (inspectedNodes) Leave(string, port.Prober)                 {}
func (inspectedNodes) FailedBinds(string) []port.FailedBind      { return nil }

func TestAgentWithoutAnAggregatorServesSeveralInspections(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	node := newScanner(&port.Snapshot{Read: []port.Source{port.SourceSockets}})
	node.probe = func(ports port.Ranges) port.Probe { return port.Probe{Gap: "probed " + ports[0].String()} }
	client := Client{Node: "its-own-name", Scanner: node, Interval: time.Second, Insecure: true, Inspections: must(net.Listen("unix", socket))}
	ctx, stopAgent := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = client.Run(ctx) })

	reports := make(inspectedNodes)
	for _, name := range []string{"first", "second"} {
		running.Go(func() {
			if err := Inspect(t.Context(), must(net.Dial("unix", socket)), name, reports); err == nil {
				t.Error("an inspection has ended without a reason")
			}
		})
		got := <-reports
		if got.node != name || !got.snapshot.Has(port.SourceSockets) {
			t.Errorf("got %+v, want the snapshot as that of %s", got, name)
		}
		if probe, err := got.agent.Probe(t.Context(), port.Ranges{port.One(53)}); err != nil || probe.Gap != "probed 53" {
			t.Errorf("got %+v and %v, want the agent's probe", probe, err)
		}
	}
	stopAgent()
	running.Wait()
}
