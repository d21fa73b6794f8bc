package drift

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/traffic"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// whyNoEntry is whyNoForward for a node where Cilium serves hostPorts, or may. vanished is zero if the
// claim was never seen to have a forward.
func whyNoEntry(n *Node, p *ledger.Port, claim ledger.Claim, vanished report.Reason) (cause, fix report.Reason) {
	unproven, hadForward := advice.ServerOfHostPorts(n.Node) == advice.Unproven, vanished.Code != ""
	lost := traffic.FromClaim(n.Node, p, claim)
	taken := slices.IndexFunc(lost, func(d traffic.Diversion) bool {
		return d.Rule != nil && d.Rule.Writer == port.Cilium && d.Rule.State == report.Live
	})
	enable := wording.EnableCiliumHostPorts.With(advice.RecreateOn(n.Node, claim.Pod))
	if claim.Sidecar {
		enable = wording.Sentences.With(enable, wording.PortmapSkipsSidecars)
	}
	switch {
	case taken >= 0:
		return wording.CiliumEntryTaken.Of(lost[taken].Taker()), wording.OneCiliumEntry
	case hadForward && unproven:
		return wording.ForwardVanished.With(vanished), wording.RewriteEntryOrRule.With(advice.RecreateOn(n.Node, claim.Pod))
	case hadForward:
		return wording.CiliumEntryVanished.With(vanished), wording.RewriteCiliumEntry
	case advice.CiliumIgnores(n.Node, p.Port):
		return wording.InCiliumsRange.Named(advice.CiliumNodePorts.String()), wording.LeaveCiliumsRange
	case claim.Addr().IsUnspecified() && unproven:
		return wording.CiliumSkipsWildcard.Named(claim.HostIP), wording.Sentences.With(wording.RemoveHostIP, enable)
	case claim.Addr().IsUnspecified():
		return wording.CiliumSkipsWildcard.Named(claim.HostIP), wording.RemoveHostIP
	case unproven:
		return wording.NoEntryOrRule, enable
	default:
		return wording.NoCiliumEntry, wording.RewriteCiliumEntry
	}
}

// isWrongFamilyEntry reports whether this is the entry with no backend that Cilium writes for a hostIP of a
// family that the pod lacks. MissingForward reports that.
func isWrongFamilyEntry(n *Node, p *ledger.Port, f ledger.Forward) bool {
	return f.Writer == port.Cilium && !f.Target.IsValid() && slices.ContainsFunc(p.Claims, func(claim ledger.Claim) bool {
		return claim.Addr() == f.Addr && n.LacksFamily(claim)
	})
}

// repeatsTCPEntry reports whether this is the UDP or SCTP side of an entry of Cilium's for any protocol.
func repeatsTCPEntry(n *Node, f ledger.Forward) bool {
	if f.Writer != port.Cilium || f.Protocol == port.TCP {
		return false
	}
	same := func(other ledger.Forward) bool {
		return other.Writer == port.Cilium && other.Addr == f.Addr && other.Target == f.Target
	}
	for _, protocol := range port.Protocols() {
		if p := n.Find(port.Key{Protocol: protocol, Port: f.Port}); p == nil || !slices.ContainsFunc(p.Forwards, same) {
			return false
		}
	}
	return true
}
