package ledger

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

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
func (n *Node) Entries(p *Port) []report.Entry {
	var entries []report.Entry
	add := func(ledger report.Ledger, address string, state report.State, who report.Owner, detail string) {
		entries = append(entries, report.Entry{
			Node: n.Object.Name, Protocol: p.Protocol, Port: p.Port,
			Ledger: ledger, Address: address, State: state, Owner: who, Detail: detail,
		})
	}
	for _, c := range p.Claims {
		add(report.Claim, c.HostIP, c.State, c.Who(), c.detail())
	}
	for _, s := range p.Sockets {
		add(report.Socket, AddrText(s.Addr), report.State(s.State), s.Who, n.socketDetail(s))
	}
	for _, f := range p.Forwards {
		add(report.Forward, AddrText(f.Addr), f.State, f.Who, f.detail())
	}
	for _, e := range p.Exposures {
		add(report.Forward, AddrText(e.Addr), report.Live, ServiceOwner(e.Service), string(e.Via))
	}
	return entries
}

type phrases []string

func (p *phrases) add(applies bool, phrase string) {
	if applies {
		*p = append(*p, phrase)
	}
}

func (p phrases) String() string { return strings.Join(p, ", ") }

func (c Claim) detail() string {
	var detail phrases
	detail.add(c.Pod.HostNetwork, "host network")
	detail.add(c.Sidecar, "sidecar")
	detail.add(c.Pod.Terminating(), "terminating")
	return detail.String()
}

func (n *Node) socketDetail(s Socket) string {
	var detail phrases
	detail.add(s.Addr == netip.IPv6Unspecified() && s.Stack == port.DualStack, "IPv4 too")
	detail.add(s.Device != "", "on "+s.Device)
	detail.add(s.Owner.Activated, "socket activation")
	detail.add(s.Owner.Cgroup != "", "known by its cgroup "+s.Owner.Cgroup)
	detail.add(s.Placeholder, "placeholder")
	detail.add(s.Orphaned, "left by a dead container")
	if s.Peer.IsValid() {
		detail.add(true, "peer "+s.Peer.String())
	}
	if s.Count > 1 {
		detail.add(true, text.Count(int(s.Count), "socket"))
	}
	if s.State == port.TimeWait {
		detail.add(true, text.Age(s.Expires)+" left")
	}
	if !s.Since.IsZero() {
		detail.add(true, "seen for "+text.Age(n.Now.Sub(s.Since)))
	}
	return detail.String()
}

func (f Forward) detail() string {
	detail := phrases{"to " + f.Target.String(), f.Chain}
	detail.add(!f.Reached, "not reached")
	return detail.String()
}

// Holds says in a clause how one owner's sockets hold their port.
func Holds(sockets []Socket) string {
	var places []string
	var count uint32
	longest := sockets[0].Expires
	for _, s := range sockets {
		if place := s.At(s.Addr); !slices.Contains(places, place) {
			places = append(places, place)
		}
		count, longest = count+s.Count, max(longest, s.Expires)
	}
	s, where := sockets[0], text.List(places, 4)
	switch {
	case s.State == port.TimeWait && s.Accepted:
		return fmt.Sprintf("%s of a former server in TIME_WAIT on %s, for up to %s more; SO_REUSEADDR gets past that if the server set it too",
			text.Count(int(count), "connection"), where, text.Age(longest))
	case s.State == port.TimeWait:
		return fmt.Sprintf("%s in TIME_WAIT on %s, for up to %s more; SO_REUSEADDR does not get past that",
			text.Count(int(count), "outgoing connection"), where, text.Age(longest))
	case s.State == port.Connected && s.Accepted:
		return fmt.Sprintf("%s has stopped listening on %s but still has a connection from %s", s.Name(), where, s.Peer)
	case s.State == port.Connected:
		return fmt.Sprintf("%s holds %s as the source of a connection to %s", s.Name(), where, s.Peer)
	case s.State == port.Bound:
		return fmt.Sprintf("%s holds %s with a socket that is bound and never listens", s.Name(), where)
	case s.Owner.Activated:
		return fmt.Sprintf("%s holds %s through systemd socket activation", s.Name(), where)
	default:
		return s.Name() + " holds " + where
	}
}

// AllHold is Holds for sockets of any number of owners.
func AllHold(sockets []Socket) string {
	var clauses []string
	for _, group := range ByOwner(sockets) {
		clauses = append(clauses, Holds(group))
	}
	return text.List(clauses, 3)
}

// Name is the owner in a sentence, with the container or process that tells it apart.
func (id Identity) Name() string {
	switch {
	case id.Orphaned && id.Pod != nil:
		return fmt.Sprintf("process %s, left by a dead container of %s,", id.Who.Process, id.Who)
	case id.Orphaned:
		return fmt.Sprintf("process %s, left by the deleted pod %s,", id.Who.Process, id.Who.Name)
	default:
		return id.Who.WithContainer()
	}
}
