package drift

import (
	"fmt"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func staleForward(n Node, p *ledger.Port) []*report.Finding {
	var worst *report.Finding
	for i, stale := range p.Forwards {
		if stale.State != report.Stale {
			continue
		}
		f := finding(report.Warning, stale.Addr, stale.Who)
		rule := fmt.Sprintf("a stale %s rule in %s sends %s to %s, which is no live pod with that port",
			stale.Writer, stale.Chain, stale.At(stale.Addr), stale.Target)
		f.Summary, f.Cause, f.Fix = rule+".", rule, advice.ForStale(n.Node, stale)
		if victim, ok := starvedBy(n, p, i); ok {
			f.Severity, f.Subject, f.Holders = report.Critical, victim, []report.Owner{stale.Who}
			f.Summary = fmt.Sprintf("%s gets no traffic: %s.", victim, rule)
		}
		if worst == nil || f.Severity.Rank() > worst.Severity.Rank() {
			worst = f
		}
	}
	if worst == nil {
		return nil
	}
	return []*report.Finding{worst}
}

// starvedBy names who would get the traffic that the port's i-th rule takes.
func starvedBy(n Node, p *ledger.Port, i int) (report.Owner, bool) {
	stale := p.Forwards[i]
	if !stale.Reached {
		return report.Owner{}, false
	}
	for j, other := range p.Forwards {
		if !other.Reached || other.State != report.Live || !port.AddrsMeet(other.Addr, stale.Addr) {
			continue
		}
		if j > i {
			return other.Who, true
		}
		if other.Addr.IsUnspecified() || other.Addr == stale.Addr {
			return report.Owner{}, false
		}
	}
	for _, claim := range p.Claims {
		if awaitsForward(n, claim) && !claim.Sidecar && port.AddrsMeet(claim.Addr(), stale.Addr) {
			return claim.Who(), true
		}
	}
	if listeners := filter(p.Listeners(), stale.Captures); len(listeners) > 0 {
		return listeners[0].Who, true
	}
	return report.Owner{}, false
}
