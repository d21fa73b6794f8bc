package ledger

import (
	"cmp"
	"slices"
	"unique"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

const (
	// maxCurrentHolders is the number of a node's lowest ports whose holders are remembered.
	maxCurrentHolders = 256
	maxFormerHolders  = 32
)

// NextPast returns the node's past with what it holds now, or the same pointer if nothing has changed.
// Owners are named while they are still there, since a pod often leaves the API before its socket closes.
func (n *Node) NextPast() *view.Past {
	if n.Snapshot == nil {
		return n.Past
	}
	past := cmp.Or(n.Past, &view.Past{Since: n.Now})
	next := &view.Past{Since: past.Since, Former: slices.Clone(past.Former), Current: make([]view.Holder, 0, len(past.Current))}
	for _, holder := range past.Current {
		if n.stillHolds(holder) {
			next.Current = append(next.Current, holder)
			continue
		}
		holder.Until = n.Now
		next.Former = append(slices.DeleteFunc(next.Former, samePortAs(holder)), holder)
	}
	next.Former = next.Former[max(0, len(next.Former)-maxFormerHolders):]
	for _, p := range n.Ports[:min(len(n.Ports), maxCurrentHolders)] {
		isServer := func(s Socket) bool { return s.State == port.Listen && !s.Placeholder && !s.Client }
		if at := slices.IndexFunc(p.Sockets, isServer); at >= 0 {
			s := p.Sockets[at]
			next.Current = withHolder(next.Current, view.Holder{Key: p.Key, Ledger: report.Socket, Addr: s.Addr}, s.Who)
		}
		if at := slices.IndexFunc(p.Forwards, isServing); at >= 0 {
			f := p.Forwards[at]
			next.Current = withHolder(next.Current, view.Holder{Key: p.Key, Ledger: report.Forward, Addr: f.Addr}, f.Who)
		}
	}
	if slices.Equal(next.Current, past.Current) {
		return past
	}
	// The copy has no spare capacity.
	next.Current = slices.Clone(next.Current)
	return next
}

func withHolder(holders []view.Holder, holder view.Holder, who report.Owner) []view.Holder {
	who.PID = 0
	at := slices.IndexFunc(holders, samePortAs(holder))
	// A pod that has left the API has only its UID for a name, and the earlier name is better.
	nameless := who.Kind == report.OwnerPod && who.Namespace == ""
	switch {
	case at < 0:
		holder.Who = unique.Make(who)
		return append(holders, holder)
	case holders[at].Who.Value() != who && !nameless:
		holders[at].Who = unique.Make(who)
	}
	return holders
}

func isServing(f Forward) bool { return f.Reached && f.State == report.Live }

func samePortAs(a view.Holder) func(view.Holder) bool {
	return func(b view.Holder) bool { return a.Key == b.Key && a.Ledger == b.Ledger }
}

func (n *Node) stillHolds(holder view.Holder) bool {
	p := n.Port(holder.Key)
	if holder.Ledger == report.Forward {
		return !n.Sees(port.SourceForwards, port.SourceClaims) || slices.ContainsFunc(p.Forwards, isServing)
	}
	return !n.Sees(port.SourceSockets) || len(p.Listeners()) > 0
}
