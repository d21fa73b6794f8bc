package drift

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// UnboundClaim is a port that a pod on the host network declares and does not bind.
const UnboundClaim report.Kind = "UnboundClaim"

func init() {
	register(Rule{
		Kind: UnboundClaim, Direction: DeclaredNotThere,
		precedence: 80, needs: []port.Source{port.SourceClaims, port.SourceSockets}, find: unboundClaim,
	})
}

// warmUp is how long a container that is not yet ready may take to open its ports.
const warmUp = 2 * time.Minute

func unboundClaim(n *Node, p *ledger.Port) []*report.Finding {
	var findings []*report.Finding
	for _, claim := range p.Claims {
		if !claim.Pod.HostNetwork || claim.State != report.Unmet || !shouldServe(n.Node, claim) {
			continue
		}
		f := finding(report.Warning, claim.Addr(), claim.Who(), ledger.Owners(p.Sockets)...)
		summary, fix := wording.Unbound, wording.RemovePort
		if n.InDeclaredRange(claim.Pod, p.Key) && !slices.ContainsFunc(p.Sockets, serves) {
			f.Severity, f.Reasons.Expected, fix = report.Info, wording.BoundOnDemand, wording.NoFixNeeded
		} else if len(p.Sockets) > 0 {
			summary, fix = wording.UnboundAndHeld.With(wording.AllHold(p.Sockets)), wording.CheckLogOrRemovePort
		}
		f.Reasons.Summary, f.Reasons.Fix = summary.Of(f.Subject).Ports(p.Key), fix
		findings = append(findings, f)
	}
	return findings
}

func serves(s ledger.Socket) bool { return listens(s) && !s.Client }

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
