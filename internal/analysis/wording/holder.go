package wording

import (
	"net/netip"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

var (
	liveOwner       = define("live-owner", "${party-and-container}")
	leftByContainer = define("left-by-container", "process ${process}, left by a dead container of ${party},")
	leftByPod       = define("left-by-pod", "process ${process}, left by the deleted pod ${bare-name},")

	listens        = define("listens", "${part} holds ${places}")
	listened       = define("listened", "${part} held ${places}")
	connectedOut   = define("connected-out", "${part} held ${places} as the source of a connection to ${part 1}")
	activated      = define("socket-activated", "${part} holds ${places} through systemd socket activation")
	boundOnly      = define("bound-only", "${part} holds ${places} with a socket that is bound and never listens")
	connectsOut    = define("connects-out", "${part} holds ${places} as the source of a connection to ${part 1}")
	stillConnected = define("still-connected", "${part} has stopped listening on ${places} but still has a connection from ${part 1}")
	peer           = define("peer", "${end}")
	serverTimeWait = define("server-time-wait", "${count:connection} of a former server in TIME_WAIT on ${places}, "+
		"for up to ${age} more; SO_REUSEADDR gets past that if the server set it too")
	clientTimeWait = define("client-time-wait", "${count:outgoing-connection} in TIME_WAIT on ${places}, "+
		"for up to ${age} more; SO_REUSEADDR does not get past that")

	claimant            = define("claimant", "${party-and-workload}")
	claimantReserving   = define("claimant-reserving", "a reservation (${name})")
	claimantLeaving     = define("claimant-leaving", "${party}, which is terminating")
	claimantOverdue     = define("claimant-overdue", "${party}, which is terminating and past its deadline")
	claimantNominated   = define("claimant-nominated", "${party}, which is nominated to the node")
	claimantOldRevision = define("claimant-old-revision", "${party}, its own old revision")

	staleRule = define("stale-rule", "a stale ${name} rule in ${chain} sends ${at} to ${end 1}, which is no live pod with that port")

	nodePort     = define("node-port", "node port")
	externalAddr = define("external-address", "external address")
	healthCheck  = define("health-check-port", "health-check node port")
)

// SocketOwner names an owner, with the container or process that tells it apart.
func SocketOwner(id ledger.Identity) report.Reason {
	switch {
	case id.Orphaned && id.Pod != nil:
		return leftByContainer.Of(id.Who)
	case id.Orphaned:
		return leftByPod.Of(id.Who)
	default:
		return liveOwner.Of(id.Who)
	}
}

// MetItself says which socket of its own a program met.
func MetItself(f *port.FailedBind) report.Reason {
	if f.Sibling {
		return collidesWithSibling.At(f.Key, f.Holders[0].Addr)
	}
	return collidesWithItself.At(f.Key, f.Holders[0].Addr)
}

// Holds says how one owner's sockets hold their port.
func Holds(sockets ...ledger.Socket) report.Reason {
	return HoldsAs(SocketOwner(sockets[0].Identity), sockets...)
}

// HoldsAs is Holds, with another name for the owner.
func HoldsAs(owner report.Reason, sockets ...ledger.Socket) report.Reason {
	first := sockets[0]
	places := make([]report.Place, len(sockets))
	count, longest := 0, time.Duration(0)
	for i, s := range sockets {
		places[i] = report.Place{Key: s.Key, Addr: s.Addr}
		count += int(s.Count)
		longest = max(longest, s.Expires)
	}
	var r report.Reason
	switch {
	case first.State == port.TimeWait && first.Accepted:
		r = serverTimeWait.Count(count).For(longest)
	case first.State == port.TimeWait:
		r = clientTimeWait.Count(count).For(longest)
	case first.State == port.Connected && first.Accepted:
		r = stillConnected.With(owner, peer.To(first.Peer))
	case first.State == port.Connected:
		r = connectsOut.With(owner, peer.To(first.Peer))
	case first.State == port.Bound:
		r = boundOnly.With(owner)
	case first.Owner.Activated:
		r = activated.With(owner)
	default:
		r = listens.With(owner)
	}
	r.Places = places
	return r
}

// AllHold is Holds for the sockets of any number of owners.
func AllHold(sockets []ledger.Socket) report.Reason {
	all := Clauses
	for _, group := range ledger.ByOwner(sockets) {
		all.Parts = append(all.Parts, Holds(group...))
	}
	return all
}

// InThePast turns what Holds or AllHold says into what was so.
func InThePast(r report.Reason) report.Reason {
	switch r.Code {
	case listens.Code, activated.Code, boundOnly.Code:
		r.Code = listened.Code
	case connectsOut.Code:
		r.Code = connectedOut.Code
	case Clauses.Code:
		r.Parts = slices.Clone(r.Parts)
		for i, part := range r.Parts {
			r.Parts[i] = InThePast(part)
		}
	}
	return r
}

// Claimed says who claims some ports.
func Claimed(keys []port.Key, claimants report.Reason) report.Reason {
	claimed := IsClaimed
	if len(keys) > 1 {
		claimed = AreClaimed
	}
	return claimed.Ports(keys...).With(claimants)
}

// Claimant names a pod whose claim is in another's way, with what that means for waiting.
func Claimant(holder, waiting *object.Pod, now time.Time) report.Reason {
	who := ledger.PodOwner(holder, "")
	switch {
	case holder.Reserved != "":
		return claimantReserving.Named(holder.Reserved)
	case holder.Leaving(now):
		return claimantLeaving.Of(who)
	case holder.Terminating():
		return claimantOverdue.Of(who)
	case holder.Nominated != "" && holder.Node == "":
		return claimantNominated.Of(who)
	case holder.OtherRevisionOf(waiting):
		return claimantOldRevision.Of(who)
	default:
		return claimant.Of(who)
	}
}

// Stale says what a stale rule does with the traffic to an address.
func Stale(f ledger.Forward, addr netip.Addr) report.Reason {
	if f.Writer == port.Cilium {
		return staleInCilium(f, addr)
	}
	return staleRule.Named(string(f.Writer)).InChain(f.Chain).At(f.Key, addr).To(f.Target)
}

// Via names the way in which a Service takes a port.
func Via(via ledger.Via) report.Reason {
	return [...]report.Reason{ledger.NodePort: nodePort, ledger.ExternalAddr: externalAddr, ledger.HealthCheck: healthCheck}[via]
}

// InPod names an owner among the others in its pod.
func InPod(who report.Owner) report.Reason {
	switch {
	case who.Container != "":
		return inContainer.Of(who)
	case who.Process != "":
		return inProcess.Of(who)
	default:
		return inSomeProcess
	}
}
