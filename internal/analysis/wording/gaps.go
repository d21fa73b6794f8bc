package wording

import (
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Why a source was not seen.
var (
	NoNodeKnown   = define("no-node-known", "no node is known")
	NeverReported = define("never-reported", "no agent has reported")
	AgentSilent   = define("agent-silent", "the agent was last heard at ${time}")
	KubeletSilent = define("kubelet-silent", "the kubelet has stopped reporting, so pods' status may be out of date")
	SourceNotRead = define("source-not-read", "the agent does not read this source")
	WithinGrace   = define("within-grace",
		"watched for less than the grace period of ${duration}, so findings are still to come")
)

// Gap words why a node's source was not seen.
func Gap(node string, source port.Source, r report.Reason) report.Gap {
	return report.Gap{Node: node, Source: source, Reason: Everyone.Say(r), Code: r.Code}
}
