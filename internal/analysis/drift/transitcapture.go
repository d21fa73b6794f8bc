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

// TransitCapture is a NAT rule that also takes traffic which only passes through the node.
const TransitCapture report.Kind = "TransitCapture"

func init() {
	register(Rule{
		Kind: TransitCapture, Direction: ThereNotDeclared,
		precedence: 85, needs: []port.Source{port.SourceForwards}, find: transitCapture,
	})
}

func transitCapture(n *Node, p *ledger.Port) []*report.Finding {
	at := slices.IndexFunc(p.Forwards, func(f ledger.Forward) bool { return f.Transit && f.State == report.Live && !f.Writer.Foreign() })
	if at < 0 {
		return podsCutOff(n, p)
	}
	rule := p.Forwards[at]
	f := finding(report.Warning, rule.Addr, rule.Who)
	f.Reasons = &report.FindingReasons{Summary: wording.TakesTransit.Of(rule.Who).Ports(p.Key), Fix: advice.ForTransit(rule)}
	return []*report.Finding{f}
}

// podsCutOff reports anybody else's rule only for the pods that lose their traffic to it, since a transparent proxy
// means to take what passes through. Cilium may deliver to its pods past netfilter.
func podsCutOff(n *Node, p *ledger.Port) (findings []*report.Finding) {
	if !slices.ContainsFunc(p.Forwards, func(f ledger.Forward) bool { return f.Blanket }) || n.Snapshot.Cilium {
		return nil
	}
	for _, pod := range n.Pods {
		if pod.Finished() || !pod.ContainerPorts.Has(p.Key) {
			continue
		}
		for _, addr := range pod.IPs {
			for _, d := range traffic.InTransit(n.Node, p, addr) {
				if rule := d.Rule; rule != nil && rule.Blanket && rule.Target.Addr() != addr {
					f := finding(report.Warning, rule.Addr, ledger.PodOwner(pod, ""), rule.Who)
					taken := wording.Redirects.At(p.Key, addr).With(wording.Taker(*rule), wording.Target(rule.Target))
					summary := wording.AndStarves.With(taken).Of(f.Subject)
					f.Reasons = &report.FindingReasons{Summary: summary, Obstacle: summary, Fix: advice.ForTransit(*rule)}
					findings = append(findings, f)
				}
			}
		}
	}
	return findings
}
