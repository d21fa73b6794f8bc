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

// MissingForward is a hostPort that no rule serves, or whose rule comes after someone else's.
const MissingForward report.Kind = "MissingForward"

func init() {
	register(Rule{
		Kind: MissingForward, Direction: DeclaredNotThere, Cause: report.CauseOther,
		precedence: 50, needs: []port.Source{port.SourceClaims, port.SourceForwards}, find: missingForward,
	})
}

func missingForward(n *Node, p *ledger.Port) (findings []*report.Finding) {
	for _, claim := range p.Claims {
		forwarded := n.ClaimsKnown && claim.State == report.Met && !claim.Pod.HostNetwork && !claim.Pod.Terminating()
		if awaitsForward(n, claim) {
			findings = append(findings, notForwarded(n, p, claim))
		} else if forwarded {
			findings = append(findings, outrun(n, p, claim)...)
		}
	}
	return findings
}

func awaitsForward(n *Node, claim ledger.Claim) bool {
	pod := claim.Pod
	return n.ClaimsKnown && claim.State == report.Unmet && !pod.HostNetwork && pod.Started() && !pod.Terminating()
}

func notForwarded(n *Node, p *ledger.Port, claim ledger.Claim) *report.Finding {
	f := finding(report.Critical, claim.Addr(), claim.Who())
	if advice.SidecarUnserved(n.Node, claim.Claim) {
		f.Severity = report.Warning
	}
	cause, fix := whyNoForward(n, p, claim)
	f.Reasons = &report.FindingReasons{
		Summary:  wording.PodNotForwarded.Of(f.Subject).Ports(p.Key).With(cause),
		Obstacle: wording.PortNotForwarded.Ports(p.Key).With(cause),
		Fix:      fix,
	}
	return f
}

func whyNoForward(n *Node, p *ledger.Port, claim ledger.Claim) (cause, fix report.Reason) {
	pod := claim.Pod
	recreate := wording.RewriteRules.With(advice.RecreateOn(n.Node, pod))
	last, hadForward := n.Past.LastForward(p.Key, pod)
	var when report.Reason
	if last.LeftUnseen {
		when = wording.DuringGap.When(last.Until)
	} else if hadForward {
		when = wording.AtTime.When(last.Until)
	}
	unreached := slices.ContainsFunc(p.Forwards, func(f ledger.Forward) bool { return f.Pod == pod && !f.Reached })
	exempted := slices.IndexFunc(p.Forwards, func(f ledger.Forward) bool { return f.Pod == pod && !f.Exempt.IsZero() })
	switch {
	case advice.SidecarUnserved(n.Node, claim.Claim):
		return wording.DeclaredInSidecar.Of(claim.Who()), wording.DeclareOnContainer
	case claim.HostIP != "" && !claim.Addr().IsValid():
		return wording.InvalidHostIP.Named(claim.HostIP), wording.CorrectHostIP
	case n.LacksFamily(claim):
		return wording.WrongFamily.Named(claim.HostIP), wording.CorrectHostIP
	case exempted >= 0:
		f := p.Forwards[exempted]
		return wording.RuleSkipped.With(wording.Rule(f.Exempt, f.Addr)), advice.ForExemption(f.Exempt, f.Addr)
	case unreached && hadForward:
		return wording.JumpVanishedAt.With(when), wording.Sentences.With(recreate, wording.FindFlush)
	case unreached:
		return wording.JumpVanished, wording.Sentences.With(recreate, wording.FindFlush)
	case advice.ServerOfHostPorts(n.Node) != advice.ByRules:
		return whyNoEntry(n, p, claim, when)
	case hadForward:
		return wording.ForwardVanished.With(when), wording.Sentences.With(recreate, wording.FindFlush)
	case n.Past != nil && pod.Created.After(n.Past.Since):
		return wording.NeverForwarded, wording.Sentences.With(wording.ChainPortmap, recreate)
	default:
		return wording.NoForwardAtStart, wording.Sentences.With(recreate, wording.SuspectPortmap)
	}
}

// outrun finds a hostPort whose rule comes after that of a Service, a container or another pod.
func outrun(n *Node, p *ledger.Port, claim ledger.Claim) []*report.Finding {
	lost := traffic.FromClaim(n.Node, p, claim)
	at := slices.IndexFunc(lost, func(d traffic.Diversion) bool { return d.Service != nil || d.Rule.State == report.Live })
	if at < 0 {
		return nil
	}
	d := lost[at]
	f := finding(report.Critical, claim.Addr(), claim.Who(), d.Taker())
	if d.Rule != nil && d.Rule.Writer.Foreign() {
		summary := wording.AndStarves.With(wording.Redirect(d.End)).Of(f.Subject)
		f.Reasons = &report.FindingReasons{Summary: summary, Obstacle: summary, Fix: wording.UnlessMeant.With(advice.RemoveRule(*d.Rule))}
		return []*report.Finding{f}
	}
	summary := wording.OutrunByRule
	if e := d.Service; e == nil {
		f.Reasons.Fix = advice.Separate(advice.RuleSide(*d.Rule), advice.PodSide(claim.Pod, port.Owner{}), p.Key)
	} else {
		// kube-proxy puts its rules first, though in nftables that is a matter of luck.
		f.Confidence, f.Reasons.Fix = report.Likely, advice.ForExposure(*e, p.Key)
		summary = wording.OutrunByNodePort
		if e.Via == ledger.ExternalAddr {
			summary = wording.OutrunByAddress
		} else if e.Narrowed() {
			summary = wording.OutrunOnSome.With(wording.Addresses(traffic.Destinations(lost, e)))
		}
	}
	f.Reasons.Summary = summary.Of(f.Subject, d.Taker()).At(p.Key, d.To)
	f.Reasons.Obstacle = f.Reasons.Summary
	return []*report.Finding{f}
}
