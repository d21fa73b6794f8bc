//go:build linux

package rulesets

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/traffic"
	"github.com/portdrift/portdrift/internal/model/port"
)

// trial is one packet, the ends that were predicted for its source, and what the kernel did with it.
type trial struct {
	packet
	path    traffic.Path
	ends    []traffic.End
	arrival arrival
}

func newTrial(p packet, path traffic.Path) trial {
	tr := trial{packet: p, path: path}
	for _, end := range path.Ends {
		if mayCover(end.Branch, p.from.Addr()) {
			tr.ends = append(tr.ends, end)
		}
	}
	return tr
}

func mayCover(b *port.Branch, source netip.Addr) bool {
	contains := func(r port.AddrRange) bool { return r.From.Compare(source) <= 0 && source.Compare(r.To) <= 0 }
	if slices.ContainsFunc(b.Sources, contains) {
		return !b.Except
	}
	return len(b.Sources) == 0 || b.Except || b.MoreSources
}

func (tr trial) arrived() bool { return tr.arrival.target.IsValid() }

func (tr trial) mayArrive() bool {
	return slices.ContainsFunc(tr.ends, func(end traffic.End) bool { return !end.Lost() })
}

func (tr trial) mayBeLost() bool {
	return slices.ContainsFunc(tr.ends, func(end traffic.End) bool { return !end.Delivered() })
}

func (tr trial) undecided() bool { return tr.mayArrive() && tr.mayBeLost() }

// wrong reports whether no end allows what happened. So even an undecided packet must arrive at a target that was named.
func (tr trial) wrong() bool {
	if !tr.arrived() {
		return !tr.mayBeLost()
	}
	return !slices.ContainsFunc(tr.ends, tr.arrival.fits)
}

func (a arrival) fits(end traffic.End) bool {
	switch {
	case !end.Delivered():
		return !end.Lost()
	case end.Branch.Target != a.target:
		return false
	case a.link != "":
		return end.Branch.Fate == port.SentOn && end.Branch.Link == a.link
	default:
		return slices.ContainsFunc(end.Sockets, func(s ledger.Socket) bool { return s.Key == a.Key && s.Addr == a.Addr })
	}
}

func (tr trial) String() string {
	text := fmt.Sprintf("%s reached nobody", tr.packet)
	if tr.arrived() {
		text = fmt.Sprintf("%s reached %s", tr.packet, tr.arrival)
	}
	text += ", but its path is:\n"
	for _, end := range tr.path.Ends {
		text += fmt.Sprintf("  delivered %t, lost %t, %d sockets: %+v\n",
			end.Delivered(), end.Lost(), len(end.Sockets), *end.Branch)
	}
	return text
}
