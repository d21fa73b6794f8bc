package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/analysis/explain"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
)

const (
	// probeTimeout is how long an agent has to answer.
	probeTimeout = 3 * time.Second
	// A port is probed again this soon while a pod is failing on it, and this late otherwise.
	urgentRepeat, calmRepeat = 10 * time.Second, 5 * time.Minute
	// maxInquiries bounds the fleet's own probes under way. After a restart every node wants one at once.
	maxInquiries = 256
)

// inquiry is the probing that the fleet does by itself, for one node.
type inquiry struct {
	running bool
	// probe holds no listeners: the snapshot's are newer.
	probe  *port.Probe
	probed port.Ranges
	asked  time.Time
}

func ask(ctx context.Context, agent port.Prober, ports port.Ranges) (port.Probe, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	probe, err := agent.Probe(ctx, ports)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the agent did not answer a probe within %s", probeTimeout)
	}
	return probe, err
}

// inquire probes the ports on which a pod lacks its socket for no reason that a snapshot shows, or
// else asks for word that the snapshot is current.
func (p *pass) inquire(ctx context.Context, ledgers *ledger.Node) {
	n, l := p.n, p.n.speaker(p.now)
	ports, urgent := drift.Suspects(ledgers)
	if len(ports) == 0 || l == nil {
		n.inquiry.probe, n.inquiry.probed = nil, nil
	}
	repeat := calmRepeat
	if urgent {
		repeat = urgentRepeat
	}
	if len(ports) > 0 && slices.Equal(ports, n.inquiry.probed) && !p.reached(n.inquiry.asked.Add(repeat)) {
		ports = nil
	}
	if l == nil || n.inquiry.running || len(ports) == 0 && !p.wantsWord {
		return
	}
	f := p.Fleet
	if f.inquiries == maxInquiries {
		f.postpone(n.name)
		return
	}
	n.inquiry.running, f.inquiries = true, f.inquiries+1
	f.probes.Go(func() {
		probe, err := ask(ctx, l.agent, ports)
		f.mu.Lock()
		defer f.mu.Unlock()
		n.inquiry.running, f.inquiries = false, f.inquiries-1
		f.touch(n.name)
		if err != nil {
			return
		}
		f.hear(n, l.agent)
		if len(ports) > 0 {
			probe.Sockets = slices.DeleteFunc(probe.Sockets, func(s port.Socket) bool { return s.State == port.Listen })
			n.inquiry = inquiry{probe: &probe, probed: ports, asked: time.Now()}
		}
	})
}

// probes are the answers to one plan, by node. One that failed has only its Gap.
type probes struct {
	ports  port.Ranges
	byNode map[string]*port.Probe
}

// probe carries out a plan on all its nodes at once. Each answer goes through digest, one at a
// time, which may keep less of it.
func (f *Fleet) probe(ctx context.Context, plan explain.Plan, digest func(*port.Probe)) probes {
	result := probes{ports: plan.Ports, byNode: map[string]*port.Probe{}}
	var mu sync.Mutex
	var wg sync.WaitGroup
	f.mu.RLock()
	now := time.Now()
	for _, obj := range plan.Nodes {
		l := f.nodes[obj.Name].speaker(now)
		if l == nil {
			continue
		}
		wg.Go(func() {
			probe, err := ask(ctx, l.agent, plan.Ports)
			if err != nil {
				probe = port.Probe{Gap: err.Error()}
			} else if !plan.SkipsTCP {
				probe.Gap = cmp.Or(probe.Gap, probe.TCPGap)
			}
			mu.Lock()
			defer mu.Unlock()
			if digest != nil {
				digest(&probe)
			}
			result.byNode[obj.Name] = &probe
		})
	}
	f.mu.RUnlock()
	wg.Wait()
	return result
}
