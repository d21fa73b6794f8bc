package drift

import (
	"fmt"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
)

// warmUp is how long a container that is not yet ready may take to open its ports.
const warmUp = 2 * time.Minute

func unboundClaim(n Node, p *ledger.Port) []*report.Finding {
	var findings []*report.Finding
	for _, claim := range p.Claims {
		if !claim.Pod.HostNetwork || claim.State != report.Unmet || !shouldServe(n.Node, claim) {
			continue
		}
		f := finding(report.Warning, claim.Addr(), claim.Who(), ledger.Owners(p.Sockets)...)
		f.Summary = fmt.Sprintf("%s declares %s but has no socket on it, and keeps other pods from that port.", f.Subject.WithContainer(), p.Key)
		f.Fix = "Remove the port from the container's ports, or correct it to the one that the program uses."
		if len(p.Sockets) > 0 {
			f.Summary = fmt.Sprintf("%s declares %s but has no socket on it: %s.", f.Subject.WithContainer(), p.Key, ledger.AllHold(p.Sockets))
			f.Fix = "Check the container's log for a failed bind. If it does not use the port, remove it from the container's ports."
		}
		findings = append(findings, f)
	}
	return findings
}

// shouldServe reports whether the claim's container is up, and has had time to bind.
func shouldServe(n *ledger.Node, claim ledger.Claim) bool {
	if !n.ClaimsKnown || !claim.Pod.Started() || claim.Pod.Terminating() {
		return false
	}
	c := claim.Pod.Container(claim.Container)
	if c == nil {
		return true
	}
	return c.State == object.Running && !c.Starting && !c.Failing(n.Now) && (c.Ready || n.Now.Sub(c.Started) >= warmUp)
}
