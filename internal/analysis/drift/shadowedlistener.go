package drift

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func shadowedListener(n Node, p *ledger.Port) []*report.Finding {
	if len(p.Forwards)+len(p.Exposures) == 0 {
		return nil
	}
	var findings []*report.Finding
	for _, sockets := range ledger.ByOwner(p.Listeners()) {
		// A client's UDP socket gets only replies, which NAT rules leave alone. An unseen owner may be a placeholder.
		if p.Protocol == port.UDP && n.Snapshot.Network.IsEphemeral(p.Port) && !p.Declares(sockets[0].Pod) || n.OwnerUnseen(sockets[0]) {
			continue
		}
		if f := shadowedByService(p, sockets); f != nil {
			findings = append(findings, f)
		} else if f := shadowedByRule(n, p, sockets); f != nil {
			findings = append(findings, f)
		}
	}
	return findings
}

func shadowedByService(p *ledger.Port, sockets []ledger.Socket) *report.Finding {
	for _, e := range p.Exposures {
		if lost := filter(sockets, e.Captures); len(lost) > 0 {
			f := finding(report.Critical, lost[0].Addr, lost[0].Who, ledger.ServiceOwner(e.Service))
			f.Summary = fmt.Sprintf("%s listens on %s, but the %s of %s takes %s, or rejects it while the Service has no endpoints.",
				lost[0].Name(), p.At(lost[0].Addr), e.Via, f.Holders[0], traffic([]netip.Addr{e.Addr}, sockets))
			f.Fix = advice.ForExposure(e, p.Port)
			return f
		}
	}
	return nil
}

func shadowedByRule(n Node, p *ledger.Port, sockets []ledger.Socket) *report.Finding {
	var f *report.Finding
	var taken []netip.Addr
	var first ledger.Forward
	var victim ledger.Socket
	for _, rule := range p.Forwards {
		lost := filter(sockets, rule.Captures)
		if len(lost) == 0 || rule.State == report.Stale || lost[0].Is(rule.Pod) {
			continue
		}
		if f == nil {
			first, victim = rule, lost[0]
			// Name the narrower address: it is all that is lost.
			addr := rule.Addr
			if addr.IsUnspecified() && !victim.Addr.IsUnspecified() {
				addr = victim.Addr
			}
			f = finding(report.Critical, addr, victim.Who)
		}
		if taken = append(taken, rule.Addr); !slices.Contains(f.Holders, rule.Who) {
			f.Holders = append(f.Holders, rule.Who)
		}
	}
	if f == nil {
		return nil
	}
	f.Summary = fmt.Sprintf("%s listens on %s, but the host port of %s takes %s and sends it to %s.",
		victim.Name(), p.At(victim.Addr), first.Who, traffic(taken, sockets), first.Target)
	f.Fix = advice.Separate(advice.RuleSide(first), advice.SocketSide(n.Node, victim), p.Port)
	return f
}

// traffic says how much of the sockets' traffic is taken by forwards of these addresses.
func traffic(taken []netip.Addr, sockets []ledger.Socket) string {
	serves := func(wildcard netip.Addr) bool {
		return slices.ContainsFunc(sockets, func(s ledger.Socket) bool { return ledger.Receives(s.Socket, wildcard) })
	}
	spares := func(wildcard netip.Addr) bool {
		return serves(wildcard) && !slices.ContainsFunc(taken, func(a netip.Addr) bool { return port.AddrsMeet(a, wildcard) })
	}
	switch {
	case taken[0].IsValid() && !taken[0].IsUnspecified():
		return "its traffic to " + taken[0].String()
	case spares(netip.IPv6Unspecified()):
		return "its traffic (IPv4 only)"
	case spares(netip.IPv4Unspecified()):
		return "its traffic (IPv6 only)"
	default:
		return "its traffic"
	}
}
