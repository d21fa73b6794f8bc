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

// StaleForward is a hostPort rule that leads to no live pod.
const StaleForward report.Kind = "StaleForward"

func init() {
	register(Rule{
		Kind: StaleForward, Direction: ThereNotDeclared, Cause: report.CauseCapture,
		precedence: 40, needs: []port.Source{port.SourceClaims, port.SourceForwards}, subjectChanges: true, find: staleForward,
	})
}

// staleForward reports the first stale rule that has a victim, or else the first.
func staleForward(n *Node, p *ledger.Port) (findings []*report.Finding) {
	for _, stale := range p.Forwards {
		if stale.State != report.Stale || isWrongFamilyEntry(n, p, stale) {
			continue
		}
		victim, starves := starvedBy(n, p, stale)
		if !starves && (len(findings) > 0 || repeatsTCPEntry(n, stale)) {
			continue
		}
		f := finding(report.Warning, stale.Addr, stale.Who)
		rule := wording.Stale(stale, stale.Addr)
		f.Reasons.Summary, f.Reasons.Fix = rule, advice.ForStale(n.Node, stale)
		findings = []*report.Finding{f}
		if starves {
			f.Severity, f.Subject, f.Holders = report.Critical, victim, []report.Owner{stale.Who}
			f.Reasons.Summary, f.Reasons.Obstacle = wording.GetsNoTraffic.Of(victim).With(rule), rule
			break
		}
	}
	return findings
}

// starvedBy names who would get the traffic that a stale rule takes.
func starvedBy(n *Node, p *ledger.Port, stale ledger.Forward) (victim report.Owner, found bool) {
	takes := func(lost []traffic.Diversion) bool {
		return slices.ContainsFunc(lost, func(d traffic.Diversion) bool { return d.By(stale) })
	}
	for _, f := range p.Forwards {
		if f.State == report.Live && takes(traffic.FromRule(n.Node, p, f)) {
			return f.Who, true
		}
	}
	for _, claim := range p.Claims {
		due := awaitsForward(n, claim) && !advice.SidecarUnserved(n.Node, claim.Claim)
		if due && takes(traffic.FromClaim(n.Node, p, claim)) {
			return claim.Who(), true
		}
	}
	for _, e := range p.Exposures {
		if takes(traffic.FromService(n.Node, p, e)) {
			return e.Who(), true
		}
	}
	for _, s := range p.Sockets {
		if takes(traffic.FromSocket(n.Node, p, s)) {
			return s.Who, true
		}
	}
	return report.Owner{}, false
}
