package metrics

import (
	"slices"
	"strconv"
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

const (
	// maxLabelBytes fits the longest name of a node.
	maxLabelBytes = 256
	// ephemeralPort replaces a port number that the kernel may have picked.
	ephemeralPort = "ephemeral"
	// manyPorts replaces a range, whose ends move as its ports come and go.
	manyPorts = "many"
)

// cleanLabel makes a label value short, printable and valid UTF-8, which the Prometheus client requires.
func cleanLabel(value string) string { return text.Clip(text.Clean(value), maxLabelBytes) }

// ownerLabel is the same on every node, so that alerts can group by it. It drops the node's name,
// which the kubelet appends to the name of a static pod.
func ownerLabel(owner report.Owner, node string) string {
	if owner.Kind == report.OwnerPod {
		owner.Name = strings.TrimSuffix(owner.Name, "-"+node)
	}
	return owner.Stable()
}

func holderLabel(finding *report.Finding) string {
	names := make([]string, len(finding.Holders))
	for i, holder := range finding.Holders {
		names[i] = ownerLabel(holder, finding.Node)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}

// namespaceLabel is the subject's namespace or, for a subject outside Kubernetes, a holder's.
func namespaceLabel(finding *report.Finding) string {
	if finding.Subject.Namespace != "" {
		return finding.Subject.Namespace
	}
	for _, holder := range finding.Holders {
		if holder.Namespace != "" {
			return holder.Namespace
		}
	}
	return ""
}

// portLabel hides a port in the ephemeral range unless a workload is known to need that number.
// Otherwise each restart of a daemon that binds port 0 would start a new series.
func portLabel(finding *report.Finding) string {
	if finding.Range != nil {
		return manyPorts
	}
	if finding.Ephemeral && drift.RuleOf(finding.Kind).RandomPorts && finding.Severity != report.Critical {
		return ephemeralPort
	}
	return strconv.Itoa(int(finding.Port))
}
