package findings

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/view"
)

const (
	// A port is probed again this soon while a pod is failing on it, and this late otherwise.
	urgentRepeat, calmRepeat = 10 * time.Second, 5 * time.Minute
	// maxProbes bounds the tracker's probes under way. After a restart every node wants one at once.
	maxProbes = 256
)

// ownProbe is the tracker's probing of one node.
type ownProbe struct {
	running bool
	// answer holds no listeners: the snapshot's are newer.
	answer   *view.Probe
	answered time.Time
}

// prober runs the tracker's probes in the background.
type prober struct {
	group   sync.WaitGroup
	running int
	results chan probeResult
}

// probeResult has no answer if the probe failed, or only asked for a heartbeat.
type probeResult struct {
	node   *node
	answer *view.Probe
}

func (p *prober) wait() { p.group.Wait() }

// collect stores the results that have come, and returns their nodes.
func (p *prober) collect() (nodes []*node) {
	for len(p.results) > 0 {
		result := <-p.results
		p.running--
		result.node.probe.running = false
		if result.answer != nil {
			result.node.probe = ownProbe{answer: result.answer, answered: time.Now()}
		}
		nodes = append(nodes, result.node)
	}
	return nodes
}

// probeIfNeeded probes the ports on which a pod lacks its socket for no reason that a snapshot shows,
// or else asks for a heartbeat if a finding waits for one.
func (r *reconciler) probeIfNeeded(ctx context.Context, ledgers *ledger.Node) {
	n := r.n
	ports, urgent := drift.NeedProbe(ledgers)
	if ports.Len() == 0 || ledgers.Snapshot == nil {
		n.probe.answer = nil
	}
	repeat := calmRepeat
	if urgent {
		repeat = urgentRepeat
	}
	if last := n.probe.answer; last != nil && slices.Equal(ports.Ranges(), last.Ports.Ranges()) && !r.reached(n.probe.answered.Add(repeat)) {
		ports = port.Set{}
	}
	switch {
	case ledgers.Snapshot == nil, n.probe.running, ports.Len() == 0 && !r.needsHeartbeat:
	case r.probes.running == maxProbes:
		r.postpone(n)
	default:
		r.startProbe(ctx, n, ports)
	}
}

func (t *Tracker) startProbe(ctx context.Context, n *node, ports port.Set) {
	n.probe.running = true
	t.probes.running++
	t.probes.group.Go(func() {
		result := probeResult{node: n}
		if probe, err := t.state.Probe(ctx, n.name, ports); err == nil && ports.Len() > 0 {
			sockets := slices.DeleteFunc(probe.Sockets, func(s port.Socket) bool { return s.State == port.Listen })
			result.answer = &view.Probe{Answered: true, Ports: ports, Sockets: sockets, Gap: probe.Gap}
		}
		t.probes.results <- result
	})
}
