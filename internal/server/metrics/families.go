package metrics

import (
	"cmp"
	"slices"
	"strconv"

	dto "github.com/prometheus/client_model/go"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/server/fleet"
	"github.com/portdrift/portdrift/internal/version"
)

func describe(overview fleet.Overview, maxSeries int) []*dto.MetricFamily {
	var p page
	p.gauge("portdrift_build_info", "The aggregator's version.", "version").add(1, version.String())
	p.gauge("portdrift_start_time_seconds", "When the aggregator began to watch, in Unix time.").
		add(float64(overview.Started.Unix()))
	p.gauge("portdrift_claims_up", "Whether the aggregator's view of pods, nodes and Services is current.").
		add(truth(overview.ClaimsCurrent))
	p.findingCounts(overview.Findings)
	findings := p.findings(overview, maxSeries)
	entries := p.entries(overview.Entries, maxSeries)
	omitted := p.gauge("portdrift_series_omitted", "Series left out of a metric because it reached its cap.", "metric")
	omitted.add(float64(findings.omitted()), findings.family.GetName())
	omitted.add(float64(entries.omitted()+overview.EntriesOmitted), entries.family.GetName())
	p.expected(cmp.Or(overview.Expected, &report.ExpectedList{}))
	p.coverage(overview.Nodes)
	p.agents(overview.Nodes)
	return p.families()
}

func (p *page) findingCounts(findings []*report.Finding) {
	type class struct {
		kind     report.Kind
		severity report.Severity
	}
	counts := map[class]float64{}
	for _, finding := range findings {
		counts[class{finding.Kind, finding.Severity}]++
	}
	family := p.gauge("portdrift_findings", "Open findings.", "kind", "severity")
	for _, kind := range report.Kinds() {
		for _, severity := range report.Severities() {
			family.add(counts[class{kind, severity}], string(kind), string(severity))
		}
	}
}

func (p *page) findings(overview fleet.Overview, limit int) cappedSet {
	networks := make(map[string]port.Network, len(overview.Nodes))
	for _, node := range overview.Nodes {
		networks[node.Name] = node.Network
	}
	set := newCappedSet(p.gauge("portdrift_finding_info", "An open finding of severity warning or above.",
		"holder", "kind", "node", "port", "protocol", "severity", "subject", "workload_namespace"), limit)
	for _, finding := range overview.Findings {
		if finding.Severity.Rank() < report.Warning.Rank() {
			continue
		}
		set.offer(holderLabel(finding), string(finding.Kind), finding.Node, portLabel(finding, networks[finding.Node]),
			string(finding.Protocol), string(finding.Severity), ownerLabel(finding.Subject, finding.Node),
			namespaceLabel(finding))
	}
	return set
}

func (p *page) entries(entries []report.Entry, limit int) cappedSet {
	set := newCappedSet(p.gauge("portdrift_port_info", "A claim, socket or forward on a node.",
		"address", "ledger", "node", "owner", "port", "protocol", "state", "workload_namespace"), limit)
	for _, entry := range entries {
		set.offer(entry.Address, string(entry.Ledger), entry.Node, ownerLabel(entry.Owner, entry.Node),
			strconv.Itoa(int(entry.Port)), string(entry.Protocol), string(entry.State), entry.Owner.Namespace)
	}
	return set
}

func (p *page) expected(list *report.ExpectedList) {
	family := p.gauge("portdrift_expected_entries", "Entries of the list of expected drift.", "state")
	family.add(float64(len(list.Invalid)), "invalid")
	family.add(float64(list.Entries-len(list.Unmatched)), "matched")
	family.add(float64(len(list.Unmatched)), "unmatched")
}

func (p *page) coverage(nodes []fleet.NodeStatus) {
	states := p.gauge("portdrift_nodes", "Nodes, by whether their agent is heard from.", "state")
	up := p.gauge("portdrift_source_up", "Whether a source is read in full for a node.", "node", "source")
	joined := p.gauge("portdrift_node_join_time_seconds", "When a node joined the cluster, in Unix time.", "node")
	sources := append([]port.Source{port.SourceAgent, port.SourceClaims}, port.NodeSources()...)
	counts := map[report.NodeState]float64{}
	for _, node := range nodes {
		counts[node.State]++
		if node.State == report.Unsupported {
			continue
		}
		name := plain(node.Name)
		for _, source := range sources {
			up.add(truth(slices.Contains(node.Up, source)), name, string(source))
		}
		if !node.Joined.IsZero() {
			joined.add(float64(node.Joined.Unix()), name)
		}
	}
	for _, state := range report.NodeStates() {
		states.add(counts[state], string(state))
	}
}

func (p *page) agents(nodes []fleet.NodeStatus) {
	failed := p.counter("portdrift_failed_binds_total", "Calls of bind() that an agent saw fail.", "node")
	cpu := p.counter("portdrift_agent_cpu_seconds_total", "CPU time that an agent has used.", "node")
	memory := p.gauge("portdrift_agent_resident_memory_bytes", "An agent's resident memory.", "node")
	scan := p.gauge("portdrift_agent_scan_duration_seconds", "The time that an agent's last scan took.", "node")
	for _, node := range nodes {
		// Before an agent's first figures, zeros would read as a reset of its counters.
		if node.Usage == (port.Usage{}) {
			continue
		}
		name := plain(node.Name)
		failed.add(float64(node.Usage.FailedBinds), name)
		cpu.add(node.Usage.CPU.Seconds(), name)
		memory.add(float64(node.Usage.ResidentBytes), name)
		scan.add(node.Usage.Scan.Seconds(), name)
	}
}

func truth(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
