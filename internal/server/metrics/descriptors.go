package metrics

import "github.com/prometheus/client_golang/prometheus"

// The names of the capped metrics are also label values of portdrift_series_omitted.
const (
	findingInfoName = "portdrift_finding_info"
	portInfoName    = "portdrift_port_info"
)

var (
	buildInfo = newDesc("portdrift_build_info", "The aggregator's version.", "version")
	startTime = newDesc("portdrift_start_time_seconds", "When the aggregator began to watch, in Unix time.")
	claimsUp  = newDesc("portdrift_claims_up", "Whether the aggregator's view of pods, nodes and Services is current.")

	findingCount = newDesc("portdrift_findings", "Open findings.", "kind", "severity")
	findingInfo  = newDesc(findingInfoName, "An open finding of severity warning or above.",
		"holder", "kind", "node", "port", "protocol", "severity", "subject", "workload_namespace")
	portInfo = newDesc(portInfoName, "A claim, socket or forward on a node.",
		"address", "ledger", "node", "owner", "port", "protocol", "state", "workload_namespace")
	seriesOmitted = newDesc("portdrift_series_omitted",
		"Series left out of a metric because it reached its cap.", "metric")
	expectedEntries = newDesc("portdrift_expected_entries", "Entries of the list of expected drift.", "state")

	nodeCount = newDesc("portdrift_nodes", "Nodes, by whether their agent is heard from.", "state")
	sourceUp  = newDesc("portdrift_source_up", "Whether a source is read in full for a node.", "node", "source")
	joinTime  = newDesc("portdrift_node_join_time_seconds", "When a node joined the cluster, in Unix time.", "node")

	failedBinds = newDesc("portdrift_failed_binds_total", "Calls of bind() that an agent saw fail.", "node")
	agentCPU    = newDesc("portdrift_agent_cpu_seconds_total", "CPU time that an agent has used.", "node")
	agentMemory = newDesc("portdrift_agent_resident_memory_bytes", "An agent's resident memory.", "node")
	agentScan   = newDesc("portdrift_agent_scan_duration_seconds", "The time that an agent's last scan took.", "node")
)

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// Describe implements prometheus.Collector.
func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		buildInfo, startTime, claimsUp, findingCount, findingInfo, portInfo, seriesOmitted, expectedEntries,
		nodeCount, sourceUp, joinTime, failedBinds, agentCPU, agentMemory, agentScan,
	} {
		out <- desc
	}
}
