package drift

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/ledger"
	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
)

func undeclaredBind(n Node, p *ledger.Port) []*report.Finding {
	undeclared := filter(p.Sockets, func(s ledger.Socket) bool {
		switch {
		case s.State != port.Listen, s.Orphaned, p.Declares(s.Pod):
			return false
		case s.Who.Kind == report.OwnerPod:
			return n.ClaimsKnown && s.Pod != nil
		case n.OwnerUnseen(s):
			return len(p.Claims) == 0
		default:
			// Docker's placeholders stand for containers that Kubernetes does not know.
			return !s.Placeholder || s.Who.Kind == report.OwnerContainer
		}
	})
	var findings []*report.Finding
	for _, sockets := range ledger.ByOwner(undeclared) {
		exposed := slices.IndexFunc(sockets, func(s ledger.Socket) bool { return !s.Addr.IsLoopback() })
		s := sockets[max(exposed, 0)]
		f := finding(report.Info, s.Addr, s.Who)
		f.Summary = ledger.Holds(sockets) + " without declaring it, so the scheduler takes the port for free."
		if len(p.Claims) > 0 {
			f.Summary = ledger.Holds(sockets) + " without declaring it."
		}
		switch f.Expected = baseline(s, n); {
		case f.Expected != "":
		case exposed < 0:
			f.Expected = "loopback only"
		case p.Protocol == port.UDP && n.Snapshot.Network.Ephemeral.Contains(p.Port):
			f.Expected = "UDP in the ephemeral range"
		default:
			f.Severity = report.Warning
		}
		if n.OwnerUnseen(s) {
			f.Confidence = report.Likely
		}
		f.Fix = undeclaredFix(s, f.Severity)
		findings = append(findings, f)
	}
	return findings
}

func undeclaredFix(s ledger.Socket, severity report.Severity) string {
	switch {
	case severity == report.Info:
		return "None is needed. Keep pods off this port."
	case s.Pod != nil:
		return fmt.Sprintf("Add {containerPort: %d, protocol: %s} to the ports of %s, so that the scheduler keeps other pods off it.",
			s.Port, s.Protocol, s.Pod.Group())
	default:
		return "Stop it if it is not needed. Otherwise keep pods off this port, and accept it in the chart value `expected` " +
			"(`portdrift drift -o expected` prints the entry)."
	}
}
