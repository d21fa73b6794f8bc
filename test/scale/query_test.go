//go:build scale && linux

package scale

import (
	"fmt"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

const pending = 1000

// ask times each question with a rogue daemon on every node, and pods that fit on none.
func (c *cluster) ask(a *aggregator) {
	ctx, nodes := c.t.Context(), len(c.agents)
	for _, agent := range c.agents {
		agent.holds(socket(port.TCP, "0.0.0.0", roguePort, unit("rogue")))
	}
	each(pending, func(number int) { c.api.addPod(newPending(number)) })
	time.Sleep(grace + 5*time.Second)
	// A node reports the four oldest workloads that wait for it.
	findings := nodes * (1 + 4)
	a.await("the findings", func(d report.Drift) bool { return len(d.Findings) == findings })

	why := func(q query.Why, verdict report.Verdict) func() bool {
		return func() bool {
			answer := must(a.Why(ctx, q))
			// On a busy machine some probes time out, which rightly leaves their nodes unknown.
			late := answer.Coverage.Lacks(port.SourceSockets)
			if late {
				show("  probes that timed out", fmt.Sprint(len(answer.Coverage.Gaps)), "")
			}
			return len(answer.Nodes) == nodes && (answer.Verdict == verdict || late && answer.Verdict == report.Unknown)
		}
	}
	daemonSet := &object.Workload{
		Ref: object.Ref{Kind: object.KindDaemonSet, Namespace: "default", Name: "new"}, HostNetwork: true,
		Claims: []port.Claim{{Key: port.Key{Protocol: port.TCP, Port: roguePort}}, {Key: port.Key{Protocol: port.TCP, Port: freePort}}},
	}
	for _, question := range []struct {
		name  string
		right func() bool
	}{
		{"drift", func() bool { return len(must(a.Drift(ctx, query.Drift{})).Findings) == findings }},
		{"drift --all", func() bool { return len(must(a.Drift(ctx, query.Drift{All: true})).Findings) > findings }},
		{"why, a port held everywhere", why(query.Why{Places: []query.Place{{Port: roguePort}}}, report.Blocked)},
		{"why, a Pending pod", why(query.Why{Object: object.Ref{Kind: object.KindPod, Namespace: "default", Name: newPending(0).Name}}, report.Blocked)},
		{"why, a DaemonSet", why(query.Why{Object: object.Ref{Kind: object.KindDaemonSet, Namespace: "portdrift", Name: "daemon0"}}, report.VerdictFree)},
		{"check, a DaemonSet blocked everywhere", func() bool {
			result := must(a.Check(ctx, query.Check{Workloads: []*object.Workload{daemonSet}})).Results[0]
			return result.Verdict == report.Blocked && len(result.Nodes) == nodes
		}},
		{"free", func() bool {
			ports := must(a.Free(ctx, query.Free{Range: port.Range{From: claimedPort, To: freePort}, Count: 10})).Ports
			return ports[0].Port == claimedPort+daemons
		}},
		{"a scrape", func() bool { return figure(a.scrape(), `portdrift_nodes{state="reporting"}`) == float64(nodes) }},
	} {
		const runs = 5
		var cpus, walls [runs]time.Duration
		for run := range runs {
			cpus[run], walls[run] = a.cost(func() {
				if !question.right() {
					c.t.Errorf("%s: the answer is wrong", question.name)
				}
			})
		}
		slices.Sort(cpus[:])
		slices.Sort(walls[:])
		show(question.name, both(cpus[runs/2], walls[runs/2]), "under 1 s; the slowest took "+seconds(walls[runs-1]))
	}
}
