package drift

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func orphanedBind(n Node, p *ledger.Port) []*report.Finding {
	at := slices.IndexFunc(p.Sockets, func(s ledger.Socket) bool {
		return s.State == port.Listen && (s.Orphaned || leakedByRuntime(n, s))
	})
	if at < 0 {
		return nil
	}
	orphan := p.Sockets[at]
	f := finding(report.Warning, orphan.Addr, orphan.Who)
	holds := ledger.Holds([]ledger.Socket{orphan})
	f.Fix = advice.ForHolder(n.Node, orphan, advice.Side{})
	if !orphan.Orphaned {
		holds = fmt.Sprintf("CRI-O still holds %s for a hostPort that no pod declares", orphan.At(orphan.Addr))
		f.Fix = "Restart crio.service on the node, which leaves containers running. CRI-O 1.31 and later hold no such sockets."
	}
	f.Summary, f.Cause = holds+".", holds
	for _, victim := range victims(n, p) {
		if slices.ContainsFunc(victim.holders, func(s ledger.Socket) bool { return s.Socket == orphan.Socket }) {
			f.Severity, f.Confidence = report.Critical, victim.confidence
			f.Subject, f.Holders = victim.who, []report.Owner{orphan.Who}
			f.Summary = fmt.Sprintf("%s cannot bind its port: %s.", victim.who.WithContainer(), holds)
			break
		}
	}
	return []*report.Finding{f}
}

// leakedByRuntime reports whether the socket is one that CRI-O opened for a pod that has gone.
func leakedByRuntime(n Node, s ledger.Socket) bool {
	return s.Owner.Process == "crio" && n.ClaimsKnown && !s.Placeholder && !s.Addr.IsLoopback() && n.Baseline(s) == ""
}
