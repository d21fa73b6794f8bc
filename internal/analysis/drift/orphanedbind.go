package drift

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// OrphanedBind is a socket of a container or pod that Kubernetes thinks is gone.
const OrphanedBind report.Kind = "OrphanedBind"

func init() {
	register(Rule{
		Kind: OrphanedBind, Direction: ThereNotDeclared, Cause: report.CauseBind, RandomPorts: true,
		precedence: 20, needs: []port.Source{port.SourceClaims, port.SourceSockets, port.SourceOwners},
		subjectChanges: true, find: orphanedBind,
	})
}

func orphanedBind(n *Node, p *ledger.Port) []*report.Finding {
	at := slices.IndexFunc(p.Sockets, func(s ledger.Socket) bool {
		return s.State == port.Listen && (s.Orphaned || leakedByRuntime(n, s))
	})
	if at < 0 {
		return nil
	}
	orphan := p.Sockets[at]
	f := finding(report.Warning, orphan.Addr, orphan.Who)
	holds, fix := wording.Holds(orphan), advice.ForHolder(n.Node, orphan, advice.Side{})
	if !orphan.Orphaned {
		holds, fix = wording.RuntimeLeak.At(p.Key, orphan.Addr), wording.RestartCRIO
	}
	f.Reasons.Summary, f.Reasons.Fix = holds, fix
	for _, victim := range victims(n, p) {
		if (victim.pod == nil || !victim.pod.Finished()) && slices.ContainsFunc(victim.holders, func(s ledger.Socket) bool { return s.Socket == orphan.Socket }) {
			f.Severity, f.Confidence = report.Critical, victim.confidence
			f.Subject, f.Holders = victim.who, []report.Owner{orphan.Who}
			f.Reasons.Summary, f.Reasons.Obstacle = wording.BlockedByOrphan.Of(victim.who).With(holds), holds
			if victim.daemon {
				f.Reasons.Fix = advice.AndRestart(fix, victim.who)
			}
			break
		}
	}
	return []*report.Finding{f}
}

// leakedByRuntime reports whether the socket is one that CRI-O opened for a pod that has gone.
func leakedByRuntime(n *Node, s ledger.Socket) bool {
	return s.Owner.Process == "crio" && n.ClaimsKnown && !s.Placeholder && !s.Addr.IsLoopback() && n.Baseline(s) == ""
}
