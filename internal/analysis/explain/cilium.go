package explain

import (
	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/report"
)

// predictCilium judges whether Cilium would write an entry for a hostPort on the pod network. It blocks only
// where the node shows that nothing else would serve the port.
func (j *judgement) predictCilium(n *ledger.Node, claim ledger.Claim) {
	nodePorts := advice.CiliumNodePorts.String()
	switch server := advice.ServerOfHostPorts(n); {
	case server == advice.ByRules, server == advice.ByBoth && !claim.Sidecar:
	case server == advice.Unproven:
		j.addNote(wording.CiliumUnproven)
		if claim.Sidecar {
			j.markRisk(report.CauseOther, wording.SidecarNeedsCilium.Of(claim.Who()).Ports(claim.Key), wording.DeclareOnContainer)
		} else if advice.CiliumIgnores(n, claim.Port) {
			j.markRisk(report.CauseOther, wording.MayBeInCiliumsRange.Named(nodePorts).Ports(claim.Key), wording.LeaveCiliumsRange)
		}
	case advice.CiliumIgnores(n, claim.Port):
		reason := wording.PortNotForwarded.Ports(claim.Key).With(wording.InCiliumsRange.Named(nodePorts))
		j.markBlocked(report.CauseOther, reason, wording.LeaveCiliumsRange)
	}
}
