package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/portdrift/portdrift/internal/analysis/explain"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

// maxEntries bounds the answer of Ports.
const maxEntries = 200_000

// selected returns the nodes in a scope, by name. Selecting none is a mistake, not an all-clear.
func (f *Fleet) selected(scope query.Scope) ([]*object.Node, error) {
	selector, err := labels.Parse(scope.Selector)
	if err != nil {
		return nil, query.Refusal(fmt.Sprintf("node selector %q: %v", scope.Selector, err))
	}
	named := map[string]bool{}
	for _, name := range scope.Nodes {
		if named[name] = true; f.store.Node(name) == nil {
			return nil, query.Refusal(fmt.Sprintf("no node is named %q", name))
		}
	}
	nodes := slices.DeleteFunc(f.store.SortedNodes(), func(n *object.Node) bool {
		return len(named) > 0 && !named[n.Name] || !selector.Matches(labels.Set(n.Labels))
	})
	if len(nodes) == 0 && scope.Selector != "" {
		return nil, query.Refusal(fmt.Sprintf("no node matches the selector %q", scope.Selector))
	}
	return nodes, nil
}

// look calls read with the state locked, and returns the coverage of what it was shown.
func (f *Fleet) look(scope query.Scope, probed probes, read func(*explain.World) error) (report.Coverage, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	nodes, err := f.selected(scope)
	if err != nil {
		return report.Coverage{}, err
	}
	now := time.Now()
	err = read(&explain.World{Now: now, Store: f.store, Nodes: nodes, Input: func(obj *object.Node) ledger.Input {
		in := f.input(obj, now)
		in.Probe, in.Probed = probed.byNode[obj.Name], probed.ports
		return in
	}})
	return f.coverage(nodes, probed, now), err
}

// investigate plans probes, makes them with the state unlocked, and then reads with their answers.
func (f *Fleet) investigate(ctx context.Context, scope query.Scope, plan func(*explain.World) (explain.Plan, error),
	digest func(*port.Probe), read func(*explain.World) error,
) (report.Coverage, error) {
	var planned explain.Plan
	if _, err := f.look(scope, probes{}, func(w *explain.World) (err error) {
		planned, err = plan(w)
		return err
	}); err != nil {
		return report.Coverage{}, err
	}
	return f.look(scope, f.probe(ctx, planned, digest), read)
}

// Drift implements query.Answerer.
func (f *Fleet) Drift(_ context.Context, q query.Drift) (report.Drift, error) {
	var findings, resolved []*report.Finding
	var early []report.Gap
	var list *report.ExpectedList
	tooEarly := fmt.Sprintf("watched for less than the grace period of %s, so findings are still to come", f.options.Grace)
	coverage, err := f.look(q.Scope, probes{}, func(w *explain.World) error {
		narrowed := len(q.Nodes) > 0 || q.Selector != ""
		inScope := make(map[string]bool, len(w.Nodes))
		for _, obj := range w.Nodes {
			inScope[obj.Name] = true
			if f.nodes[obj.Name].warmingUp(w.Input(obj)) {
				early = append(early, report.Gap{Node: obj.Name, Source: port.SourceAgent, Reason: tooEarly})
			}
		}
		there := func(o report.Owner) bool { return o.In(q.Namespace) }
		wanted := func(finding *report.Finding) bool {
			return (q.All || finding.Severity != report.Info) && (!narrowed || inScope[finding.Node]) &&
				(q.Namespace == "" || there(finding.Subject) || slices.ContainsFunc(finding.Holders, there))
		}
		findings = f.openFindings(wanted)
		if list = f.expectedState(w.Now); list != nil && (narrowed || q.Namespace != "") {
			// Entries are for the whole cluster, and so no answer to a question about a part.
			list.Unmatched = list.Unmatched[:0]
		}
		if q.SinceSeconds > 0 {
			resolved = f.history.since(time.Unix(w.Now.Unix()-min(q.SinceSeconds, w.Now.Unix()), 0))
			resolved = slices.DeleteFunc(resolved, func(finding *report.Finding) bool { return !wanted(finding) })
		}
		return nil
	})
	coverage.Gaps = append(coverage.Gaps, early...)
	slices.SortFunc(resolved, report.WorstFirst)
	return report.Drift{Findings: append(findings, resolved...), Coverage: coverage, Expected: list}, err
}

// Ports implements query.Answerer. Asked about one place, it finds sockets in every state.
func (f *Fleet) Ports(ctx context.Context, q query.Ports) (answer report.Ports, err error) {
	ports := port.Ranges{{From: 1, To: 65535}}
	plan := func(*explain.World) (explain.Plan, error) { return explain.Plan{}, nil }
	if q.Place != nil {
		ports = port.Ranges{port.One(q.Place.Port)}
		plan = func(w *explain.World) (explain.Plan, error) {
			return explain.Plan{Nodes: w.Nodes, Ports: ports, SkipsTCP: q.Place.SkipsTCP()}, nil
		}
	}
	answer.Ports = []report.Entry{}
	answer.Coverage, err = f.investigate(ctx, q.Scope, plan, nil, func(w *explain.World) error {
		for _, obj := range w.Nodes {
			n := ledger.JoinPorts(w.Input(obj), ports)
			for _, p := range n.Ports {
				if q.Place != nil && !q.Place.Covers(p.Key) {
					continue
				}
				if q.Place != nil {
					p = p.Near(q.Place.Address)
				}
				answer.Ports = append(answer.Ports, slices.DeleteFunc(n.Entries(p), func(e report.Entry) bool {
					return q.Namespace != "" && !e.Owner.In(q.Namespace)
				})...)
			}
			if len(answer.Ports) > maxEntries {
				return query.Refusal(fmt.Sprintf("there are more than %d entries; name a port, or narrow with --node, -l or -n", maxEntries))
			}
		}
		return nil
	})
	return answer, err
}

// Why implements query.Answerer.
func (f *Fleet) Why(ctx context.Context, q query.Why) (answer report.Why, err error) {
	plan := func(w *explain.World) (explain.Plan, error) { return explain.PlanWhy(w, q) }
	answer.Coverage, err = f.investigate(ctx, q.Scope, plan, nil, func(w *explain.World) (err error) {
		answer.Answer, err = explain.Why(w, q)
		return err
	})
	return answer, err
}

// Check implements query.Answerer.
func (f *Fleet) Check(ctx context.Context, q query.Check) (answer report.Check, err error) {
	plan := func(w *explain.World) (explain.Plan, error) { return explain.PlanCheck(w, q) }
	answer.Coverage, err = f.investigate(ctx, q.Scope, plan, nil, func(w *explain.World) error {
		answer.Results = explain.Check(w, q)
		return nil
	})
	return answer, err
}

// Free implements query.Answerer.
func (f *Fleet) Free(ctx context.Context, q query.Free) (answer report.Free, err error) {
	var search *explain.Search
	plan := func(w *explain.World) (explain.Plan, error) {
		search = explain.NewSearch(w, q)
		return search.Plan(), nil
	}
	digest := func(probe *port.Probe) {
		search.Strike(*probe)
		probe.Sockets = nil
	}
	answer.Coverage, err = f.investigate(ctx, q.Scope, plan, digest, func(*explain.World) error {
		answer.Ports = search.Ports()
		return nil
	})
	return answer, err
}
