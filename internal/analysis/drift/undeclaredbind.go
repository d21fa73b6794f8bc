package drift

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func undeclaredBind(n Node, p *ledger.Port) []*report.Finding {
	undeclared := filter(p.Sockets, func(s ledger.Socket) bool {
		switch {
		case s.State != port.Listen, s.Orphaned, p.Declares(s.Pod):
			return false
		case s.Placeholder:
			// Those of container engines stand for containers that Kubernetes does not know.
			return s.Who.Kind == report.OwnerContainer
		case s.Who.Kind == report.OwnerPod:
			return n.ClaimsKnown && s.Pod != nil
		case n.OwnerUnseen(s):
			return len(p.Claims) == 0
		default:
			return true
		}
	})
	var findings []*report.Finding
	for _, sockets := range ledger.ByOwner(undeclared) {
		exposed, s := widest(sockets), sockets[0]
		if len(exposed) > 0 {
			s = *exposed[0]
		}
		f := finding(report.Info, s.Addr, s.Who)
		for _, other := range exposed {
			if address := other.Addr.String(); other.Addr != s.Addr && !slices.Contains(f.OtherAddresses, address) {
				f.OtherAddresses = append(f.OtherAddresses, address)
			}
		}
		f.Summary = ledger.Holds(sockets) + " without declaring it, so the scheduler takes the port for free."
		if len(p.Claims) > 0 {
			f.Summary = ledger.Holds(sockets) + " without declaring it."
		}
		switch f.Expected = baseline(n, s); {
		case f.Expected != "":
		case len(exposed) == 0:
			f.Expected = "loopback only"
		case p.Protocol == port.UDP && n.Snapshot.Network.Ephemeral.Contains(p.Port):
			f.Expected = "UDP in the ephemeral range"
		default:
			f.Severity = report.Warning
		}
		if n.OwnerUnseen(s) {
			f.Confidence = report.Likely
		}
		f.Fix = undeclaredFix(n, s, f.Severity)
		findings = append(findings, f)
	}
	return findings
}

// widest returns the sockets on a wildcard, and then those that are on neither loopback nor an address
// that one of the former covers.
func widest(sockets []ledger.Socket) (exposed []*ledger.Socket) {
	for i := range sockets {
		if sockets[i].Addr.IsUnspecified() {
			exposed = append(exposed, &sockets[i])
		}
	}
	wildcards := exposed
	for i := range sockets {
		addr := sockets[i].Addr
		covers := func(wildcard *ledger.Socket) bool { return port.AddrsMeet(wildcard.Addr, addr) }
		if !addr.IsLoopback() && !slices.ContainsFunc(wildcards, covers) {
			exposed = append(exposed, &sockets[i])
		}
	}
	return exposed
}

// baseline says why the socket is to be expected on a node, or returns "".
func baseline(n Node, s ledger.Socket) string {
	switch component := n.Baseline(s); {
	case s.Who.Kind == report.OwnerKernel:
		return "baseline: a kernel socket"
	case component == "":
		return ""
	case n.OwnerUnseen(s):
		return "baseline: by its port alone"
	default:
		return "baseline: " + component
	}
}

func undeclaredFix(n Node, s ledger.Socket, severity report.Severity) string {
	const accept = "pods off this port, and accept it in the chart value `expected` (`portdrift drift -o expected` prints the entry)."
	switch {
	case severity == report.Info:
		return "None is needed. Keep pods off this port."
	case s.Pod != nil:
		return fmt.Sprintf("Add {containerPort: %d, protocol: %s} to the ports of %s, so that the scheduler keeps other pods off it.",
			s.Port, s.Protocol, s.Pod.Group())
	case s.Who.Kind == report.OwnerUnknown, !s.Placeholder && n.Standing(s) > platform.Ordinary:
		return "Keep " + accept
	default:
		return "Stop it if it is not needed. Otherwise keep " + accept
	}
}
