package advice

import (
	"net/netip"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Side is one of the two parties to a conflict. The zero Side is whoever asks.
type Side struct {
	Who      report.Owner
	Standing platform.Standing
	// Addr is the address that it binds, where that is known.
	Addr netip.Addr
}

// PodSide is a pod that has or wants a port. The owner is what its node saw of it, if anything.
func PodSide(pod *object.Pod, owner port.Owner) Side {
	return Side{Who: ledger.PodOwner(pod, ""), Standing: platform.Party{Owner: owner, Pod: pod}.Standing(0)}
}

// SocketSide is the owner of a socket.
func SocketSide(n *ledger.Node, s ledger.Socket) Side {
	return Side{Who: s.Who, Standing: n.Standing(s), Addr: s.Addr}
}

// RuleSide is the owner of a forward.
func RuleSide(f ledger.Forward) Side {
	if f.Pod != nil {
		return PodSide(f.Pod, port.Owner{})
	}
	return Side{Who: f.Who}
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

func (s Side) giveWay() report.Reason {
	if s.Who.Kind == "" {
		return wording.UseAnotherPort
	}
	return wording.MovePort.Of(s.Who)
}

// Separate stops neither of two parties, and moves the one that the cluster can better spare.
func Separate(holder, wanter Side, key port.Key) report.Reason {
	switch {
	case holder.Standing > wanter.Standing:
		return wording.PlatformStays.With(wanter.giveWay()).Of(holder.Who).Ports(key)
	case holder.Standing < wanter.Standing:
		return wording.PlatformStays.With(holder.giveWay()).Of(wanter.Who).Ports(key)
	default:
		return wording.MoveEither.Ports(key)
	}
}

// ForTaken says how to get a port whose traffic goes to someone else.
func ForTaken(holder Side, key port.Key) report.Reason {
	if holder.Standing > platform.Ordinary {
		return Separate(holder, Side{}, key)
	}
	return wording.AvoidOrMove.Of(holder.Who).Ports(key)
}
