package wording

import (
	"net/netip"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// AddrText is an address as JSON has it: empty for the zero Addr.
func AddrText(addr netip.Addr) string {
	if !addr.IsValid() {
		return ""
	}
	return addr.String()
}

// Entries lists a port's claims, then its sockets, then its forwards.
func Entries(n *ledger.Node, p *ledger.Port) (entries []report.Entry) {
	add := func(from report.Ledger, address string, state report.State, who report.Owner, detail string) {
		entries = append(entries, report.Entry{
			Node: n.Object.Name, Protocol: p.Protocol, Port: p.Port,
			Ledger: from, Address: address, State: state, Owner: who, Detail: detail, Many: !p.Alike.IsEmpty(),
		})
	}
	for _, c := range p.Claims {
		add(report.Claim, c.HostIP, c.State, c.Who(), claimDetail(c))
	}
	for _, c := range p.Reservations {
		add(report.Claim, c.HostIP, c.State, c.Who(), c.Pod.Reserved)
	}
	for _, s := range p.Sockets {
		add(report.Socket, AddrText(s.Addr), report.State(s.State), s.Who, socketDetail(s, n.Now))
	}
	for _, f := range p.Forwards {
		add(report.Forward, AddrText(f.Addr), f.State, f.Who, forwardDetail(f))
		if p.Port == f.Whole.From {
			entries[len(entries)-1].LastPort = f.Last
		}
	}
	for _, e := range p.Exposures {
		add(report.Forward, AddrText(e.Addr), report.Live, e.Who(), exposureDetail(e))
	}
	return entries
}

type details []string

func (d *details) addIf(applies bool, detail string) {
	if applies {
		*d = append(*d, detail)
	}
}

func (d *details) String() string { return strings.Join(*d, ", ") }

func claimDetail(c ledger.Claim) string {
	var detail details
	detail.addIf(c.Pod.HostNetwork, "host network")
	detail.addIf(c.Sidecar, "sidecar")
	detail.addIf(c.Pod.Terminating(), "terminating")
	return detail.String()
}

func forwardDetail(f ledger.Forward) string {
	detail := details{targetDetail(f)}
	detail.addIf(f.Writer != port.OtherWriter, f.Chain)
	detail.addIf(f.Last != 0, "for ports "+f.Whole.String())
	detail.addIf(f.Partial, "only for some clients")
	detail.addIf(!f.Reached, "not reached")
	return detail.String()
}

func socketDetail(s ledger.Socket, now time.Time) string {
	var detail details
	detail.addIf(s.Addr == netip.IPv6Unspecified() && s.Stack == port.DualStack, "IPv4 too")
	detail.addIf(s.Device != "", "on "+s.Device)
	detail.addIf(s.Owner.Activated, "socket activation")
	detail.addIf(s.Owner.Cgroup != "", "known by its cgroup "+s.Owner.Cgroup)
	detail.addIf(s.Placeholder, "placeholder")
	detail.addIf(s.HealthCheck, "health check")
	detail.addIf(s.Orphaned, "left by a dead container")
	if s.Peer.IsValid() {
		detail = append(detail, "peer "+s.Peer.String())
	}
	if s.Count > 1 {
		detail = append(detail, text.Count(int(s.Count), "socket"))
	}
	if s.State == port.TimeWait {
		detail = append(detail, text.Age(s.Expires)+" left")
	}
	if s.Block != nil {
		detail = append(detail, "one of "+text.Count(s.Block.Ports.Len(), "port"))
	} else if !s.Since.IsZero() {
		detail = append(detail, "seen for "+text.Age(now.Sub(s.Since)))
	}
	return detail.String()
}
