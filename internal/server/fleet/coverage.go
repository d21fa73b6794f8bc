package fleet

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

func (f *Fleet) state(obj *object.Node, now time.Time) report.NodeState {
	switch {
	case f.nodes[obj.Name].speaker(now) != nil:
		return report.Reporting
	case obj.Unsupported:
		return report.Unsupported
	default:
		return report.Silent
	}
}

// coverage says what was not seen of the nodes, and of their probes.
func (f *Fleet) coverage(nodes []*object.Node, probed probes, now time.Time) report.Coverage {
	c := report.Coverage{Nodes: len(nodes), Since: stamp(f.started), Gaps: []report.Gap{}}
	gap := func(node string, source port.Source, reason string) {
		c.Gaps = append(c.Gaps, report.Gap{Node: node, Source: source, Reason: reason})
	}
	if f.options.NoAgents != "" {
		gap("", port.SourceAgent, f.options.NoAgents)
	}
	if f.stale != "" {
		gap("", port.SourceClaims, f.stale)
	} else if len(nodes) == 0 {
		gap("", port.SourceClaims, "no node is known")
	}
	for _, obj := range nodes {
		n := f.nodes[obj.Name]
		switch state := f.state(obj, now); {
		case state == report.Unsupported:
			c.Unsupported++
			continue
		case state == report.Reporting:
			c.Reporting++
			for _, g := range snapshotGaps(n.speaker(now).snapshot) {
				gap(obj.Name, g.Source, g.Reason)
			}
			if probe := probed.byNode[obj.Name]; probe != nil && probe.Gap != "" {
				gap(obj.Name, port.SourceSockets, probe.Gap)
			}
		case f.options.NoAgents != "":
		case n == nil || n.heard.IsZero():
			gap(obj.Name, port.SourceAgent, "no agent has reported")
		default:
			gap(obj.Name, port.SourceAgent, "the agent was last heard at "+text.Time(n.heard))
		}
		if obj.KubeletSilent {
			gap(obj.Name, port.SourceClaims, "the kubelet has stopped reporting, so pods' status may be out of date")
		}
	}
	return c
}

// snapshotGaps adds the sources of which an older agent says nothing at all.
func snapshotGaps(snapshot *port.Snapshot) []port.Gap {
	gaps := slices.Clip(snapshot.Gaps)
	for _, source := range port.NodeSources() {
		if !snapshot.Has(source) && !slices.ContainsFunc(gaps, func(g port.Gap) bool { return g.Source == source }) {
			gaps = append(gaps, port.Gap{Source: source, Reason: "the agent does not read this source"})
		}
	}
	return gaps
}

// sources are all that an answer rests on.
var sources = append([]port.Source{port.SourceAgent, port.SourceClaims}, port.NodeSources()...)

// sight has a bit for each of the sources that is read in full.
type sight uint8

func sightOf(in *ledger.Input) (seen sight) {
	for i, source := range sources {
		if in.Sees(source) {
			seen |= 1 << i
		}
	}
	return seen
}

func (s sight) exceeds(other sight) bool { return s&^other != 0 }

// warmingUp reports whether a node has drift that would be a finding by now, had all of it been in
// sight for longer. Without that gap, the end of any outage would look like a clean bill of health.
func (n *node) warmingUp(in ledger.Input) bool {
	const slack = 2 * time.Second
	if n == nil || !in.ClaimsKnown || in.Snapshot == nil && !in.Object.Unsupported {
		// The node has a gap already.
		return false
	}
	for _, t := range n.tracked {
		if !t.rising.IsZero() && t.risingTo != report.Info && t.rising.Sub(n.watched) < slack {
			return true
		}
	}
	return sightOf(&in).exceeds(n.sight)
}
