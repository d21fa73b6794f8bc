package drift

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

func missingForward(n Node, p *ledger.Port) []*report.Finding {
	var findings []*report.Finding
	for _, claim := range p.Claims {
		if awaitsForward(n, claim) {
			f := finding(report.Critical, claim.Addr(), claim.Who())
			if claim.Sidecar {
				f.Severity = report.Warning
			}
			cause, fix := whyNoForward(n, p, claim)
			f.Summary, f.Fix = fmt.Sprintf("%s gets no traffic on hostPort %s: %s.", f.Subject, p.Key, cause), fix
			f.Cause = fmt.Sprintf("hostPort %s gets no traffic: %s", p.Key, cause)
			findings = append(findings, f)
		} else if claim.Pod.HostNetwork || claim.State != report.Met || claim.Pod.Terminating() || !n.ClaimsKnown {
			continue
		} else if f := cmp.Or(outrunByService(p, claim), outrunByContainer(p, claim)); f != nil {
			findings = append(findings, f)
		}
	}
	return findings
}

func awaitsForward(n Node, claim ledger.Claim) bool {
	pod := claim.Pod
	return n.ClaimsKnown && claim.State == report.Unmet && !pod.HostNetwork && pod.Started() && !pod.Terminating()
}

func whyNoForward(n Node, p *ledger.Port, claim ledger.Claim) (cause, fix string) {
	pod := claim.Pod
	recreate := "Recreate the pod, which writes its rules again: " + advice.Recreate(pod) + "."
	const firewall = " Then find what flushes the NAT table, such as a firewall reload."
	const portmap = "Chain the portmap plugin, with the capability portMappings, in the node's CNI configuration. "
	sameFamily := func(ip netip.Addr) bool { return ip.Is4() == claim.Addr().Is4() }
	last, remembered := n.Past.Last(p.Key)
	switch {
	case claim.Sidecar:
		return fmt.Sprintf("it is declared by the sidecar %s, and the kubelet never forwards a sidecar's ports", claim.Container), advice.Sidecar
	case claim.HostIP != "" && !claim.Addr().IsValid():
		return fmt.Sprintf("its hostIP %q is no address", claim.HostIP), "Correct or remove the hostIP."
	case claim.Addr().IsValid() && len(pod.IPs) > 0 && !slices.ContainsFunc(pod.IPs, sameFamily):
		return fmt.Sprintf("the pod has no address of the family of its hostIP %s", claim.HostIP), "Correct or remove the hostIP."
	case remembered && last.Ledger == report.Forward && last.Who.Namespace == pod.Namespace && last.Who.Name == pod.Name && last.Until.After(pod.Created):
		return "its forward vanished at " + text.Time(last.Until), recreate + firewall
	case slices.ContainsFunc(p.Forwards, func(f ledger.Forward) bool { return f.Pod == pod }):
		return "its rule exists, but the jump that leads to it has vanished", recreate + firewall
	case n.Past != nil && pod.Created.After(n.Past.Since):
		return "its forward was never there", portmap + recreate
	default:
		return "it has no forward, and had none when watching began",
			recreate + " If the new pod gets none either, the node's CNI configuration lacks the portmap plugin."
	}
}

// outrunByService finds a hostPort whose rule exists, but competes with a Service's. kube-proxy puts
// its rules first, though in nftables that is a matter of luck.
func outrunByService(p *ledger.Port, claim ledger.Claim) *report.Finding {
	for _, e := range p.Exposures {
		if e.Via == ledger.NodePort && e.Diverts(claim.Addr()) {
			f := finding(report.Critical, claim.Addr(), claim.Who(), ledger.ServiceOwner(e.Service))
			f.Confidence, f.Fix = report.Likely, advice.ForExposure(e, p.Port)
			f.Summary = fmt.Sprintf("%s loses the traffic of hostPort %s to %s, which has the same node port.", f.Subject, p.Key, f.Holders[0])
			return f
		}
	}
	return nil
}

// outrunByContainer finds a hostPort whose rule comes after that of a container outside Kubernetes.
func outrunByContainer(p *ledger.Port, claim ledger.Claim) *report.Finding {
	for i, own := range p.Forwards {
		at := slices.IndexFunc(p.Forwards[:i], func(other ledger.Forward) bool {
			// One that is published on loopback takes nothing that comes from outside.
			reachable := !other.Addr.IsLoopback() || other.Addr == own.Addr
			return other.Reached && other.Who.Kind == report.OwnerContainer && reachable && port.AddrsMeet(other.Addr, own.Addr)
		})
		if own.Pod != claim.Pod || !own.Reached || at < 0 {
			continue
		}
		first := p.Forwards[at]
		f := finding(report.Critical, claim.Addr(), claim.Who(), first.Who)
		f.Summary = fmt.Sprintf("%s loses the traffic to %s to %s, whose rule comes first.", f.Subject, p.At(first.Addr), first.Who)
		f.Fix = advice.Separate(advice.RuleSide(first), advice.RuleSide(own), p.Port)
		return f
	}
	return nil
}
