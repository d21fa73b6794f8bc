package advice

import (
	"fmt"
	"net/netip"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Side is one of the two parties to a conflict. The zero Side is whoever asks.
type Side struct {
	Name     string
	Standing platform.Standing
	// Addr is the address that it binds, where that is known.
	Addr netip.Addr
}

// PodSide is a pod that has or wants a port. The owner is what its node saw of it, if anything.
func PodSide(pod *object.Pod, owner port.Owner) Side {
	return Side{Name: pod.Group().String(), Standing: platform.Party{Owner: owner, Pod: pod}.Standing(0)}
}

// SocketSide is the owner of a socket.
func SocketSide(n *ledger.Node, s ledger.Socket) Side {
	side := Side{Name: s.Who.String(), Standing: n.Standing(s), Addr: s.Addr}
	if s.Pod != nil {
		side.Name = s.Pod.Group().String()
	}
	return side
}

// RuleSide is the owner of a forward.
func RuleSide(f ledger.Forward) Side {
	if f.Pod != nil {
		return PodSide(f.Pod, port.Owner{})
	}
	if f.Who.Kind == report.OwnerUnknown {
		return Side{Name: "the rule's owner"}
	}
	return Side{Name: f.Who.String()}
}

// WanterSide is who wants the port at an address: the part of the platform that one of the holders has
// kept from it, if there is one, and otherwise whoever asks.
func WanterSide(n *ledger.Node, holders []ledger.Socket, addr netip.Addr) Side {
	var wanter Side
	for _, holder := range holders {
		for _, f := range n.Port(holder.Key).BlockedBy(holder.Identity) {
			deleted := f.Orphaned && f.Pod == nil
			if deleted || f.Same(holder.Identity) {
				continue
			}
			victim := SocketSide(n, ledger.Socket{Socket: &port.Socket{Key: f.Key, Owner: f.Owner}, Identity: f.Identity})
			if victim.Standing > wanter.Standing {
				wanter = victim
			}
		}
	}
	wanter.Addr = addr
	return wanter
}

func (s Side) giveWay() string {
	if s.Name == "" {
		return "Use another port"
	}
	return "Move " + s.Name + " to another port"
}

// Separate says which of two parties is to leave a port, and stops neither: the one that the cluster
// can better spare.
func Separate(holder, wanter Side, number uint16) string {
	const stays = "%s, since %s is part of the platform and keeps port %d."
	switch {
	case holder.Standing > wanter.Standing:
		return fmt.Sprintf(stays, wanter.giveWay(), holder.Name, number)
	case holder.Standing < wanter.Standing:
		return fmt.Sprintf(stays, holder.giveWay(), wanter.Name, number)
	default:
		return fmt.Sprintf("Give one of the two another port than %d, or keep them on different nodes.", number)
	}
}

// ForTaken says how to get a port whose traffic goes to someone else.
func ForTaken(holder Side, number uint16) string {
	if holder.Standing > platform.Ordinary {
		return Separate(holder, Side{}, number)
	}
	return fmt.Sprintf("Use another port, or move %s off port %d.", holder.Name, number)
}
