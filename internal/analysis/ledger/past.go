package ledger

import (
	"net/netip"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// maxDepartures bounds what is remembered of each node.
const maxDepartures = 32

// Past remembers who has let go of a port on one node.
type Past struct {
	// Since is when the node was first heard from.
	Since time.Time
	held  []Holding
	// gone is oldest first.
	gone []Holding
}

// Holding is an owner's listener or forward on a port.
type Holding struct {
	port.Key
	Ledger report.Ledger
	Addr   netip.Addr
	Who    *report.Owner
	// Until is when it was found to be gone.
	Until time.Time
}

// Observe takes note of what the node holds now. Owners are named while they are still there,
// since a pod often leaves the API before its socket leaves the node.
func (p *Past) Observe(n *Node) {
	if !n.Sees(port.SourceAgent) {
		return
	}
	if p.Since.IsZero() {
		p.Since = n.Now
	}
	var held []Holding
	for _, old := range p.held {
		if stillHeld(n, old) {
			held = append(held, old)
			continue
		}
		old.Until = n.Now
		p.gone = append(slices.DeleteFunc(p.gone, old.samePlace), old)
	}
	p.gone = slices.Delete(p.gone, 0, max(0, len(p.gone)-maxDepartures))
	note := func(h Holding, who report.Owner) {
		if at := slices.IndexFunc(held, h.samePlace); at < 0 {
			h.Who = new(who)
			held = append(held, h)
		} else if *held[at].Who != who && (who.Namespace != "" || who.Kind != report.OwnerPod) {
			held[at].Who = new(who)
		}
	}
	for _, entry := range n.Ports[:min(len(n.Ports), maxWatched)] {
		for _, s := range entry.Listeners() {
			if entry.Protocol != port.UDP || !n.Snapshot.Network.IsEphemeral(entry.Port) {
				note(Holding{Key: entry.Key, Ledger: report.Socket, Addr: s.Addr}, s.Who)
				break
			}
		}
		if at := slices.IndexFunc(entry.Forwards, isServing); at >= 0 {
			note(Holding{Key: entry.Key, Ledger: report.Forward, Addr: entry.Forwards[at].Addr}, entry.Forwards[at].Who)
		}
	}
	p.held = held
}

// maxWatched is the number of a node's lowest ports whose holders are remembered.
const maxWatched = 256

func isServing(f Forward) bool { return f.Reached && f.State == report.Live }

func (h Holding) samePlace(other Holding) bool { return h.Key == other.Key && h.Ledger == other.Ledger }

func stillHeld(n *Node, h Holding) bool {
	entry := n.Port(h.Key)
	if h.Ledger == report.Forward {
		return !n.Sees(port.SourceForwards, port.SourceClaims) || slices.ContainsFunc(entry.Forwards, isServing)
	}
	return !n.Sees(port.SourceSockets) || len(entry.Listeners()) > 0
}

// Last returns the latest holder to have let go of the port. A nil Past knows of none.
func (p *Past) Last(key port.Key) (Holding, bool) {
	if p != nil {
		for _, h := range slices.Backward(p.gone) {
			if h.Key == key {
				return h, true
			}
		}
	}
	return Holding{}, false
}
