package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/object"
	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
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
			gap(obj.Name, port.SourceAgent, "no agent has reported from it")
		default:
			gap(obj.Name, port.SourceAgent, "its agent was last heard at "+text.Time(n.heard))
		}
		if obj.KubeletSilent {
			gap(obj.Name, port.SourceClaims, "its kubelet has stopped reporting, so its pods' status may be out of date")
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

// warmingUp returns a gap while a node has drift that would be a finding by now, had the node been
// watched for longer. Without it, a restart would look like a clean bill of health.
func (f *Fleet) warmingUp(n *node, now time.Time) (report.Gap, bool) {
	const slack = 2 * time.Second
	watched := n.past.Since
	if n.speaker(now) == nil {
		return report.Gap{}, false
	}
	waiting := watched.IsZero()
	for _, t := range n.tracked {
		waiting = waiting || t.ripe == nil && t.risingTo != report.Info && t.rising.Sub(watched) < slack
	}
	reason := fmt.Sprintf("watched for less than the grace period of %s, so findings are still to come", f.options.Grace)
	return report.Gap{Node: n.name, Source: port.SourceAgent, Reason: reason}, waiting
}
