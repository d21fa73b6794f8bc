package drift

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// victim is a pod that cannot bind the port.
type victim struct {
	pod        *object.Pod
	who        report.Owner
	bind       port.Bind
	confidence report.Confidence
	holders    []ledger.Socket
	// released means that the holders have gone since the bind failed.
	released bool
}

func (v victim) side() advice.Side {
	side := advice.PodSide(v.pod, port.Owner{Process: v.who.Process})
	side.Addr = v.bind.Addr
	return side
}

// victims lists the pods that were seen to fail, and then those that are likely to have.
func victims(n *Node, p *ledger.Port) []victim {
	var found []victim
	for _, failure := range p.Failures {
		if !Unrecovered(n.Node, p, failure) {
			continue
		}
		v := victim{pod: failure.Pod, who: failure.Who, bind: failure.Bind, confidence: report.Confirmed}
		v.who.PID = 0
		inTheWay := func(s ledger.Socket) bool {
			return failure.Against(s.Socket) != port.Apart && (s.Owner.ContainerID == "" || s.Owner.ContainerID != failure.Owner.ContainerID)
		}
		// With no holder at the time, the bind failed for another reason, whoever has come since.
		if then := filter(failure.Held, inTheWay); len(then) > 0 {
			v.holders = filter(p.Sockets, inTheWay)
			if len(v.holders) == 0 {
				// A snapshot shows that a listener has gone. For any other socket, that takes a probe.
				v.holders = then
				v.released = slices.ContainsFunc(then, listens) || n.Probed(port.SetOfKeys(p.Key))
			}
			found = append(found, v)
		}
	}
	for _, claim := range p.Claims {
		traced := slices.ContainsFunc(p.Failures, func(f ledger.Failure) bool { return f.Pod == claim.Pod })
		if traced || !failingWithout(n.Node, claim) && !n.failedOnMany(claim) {
			continue
		}
		bind := port.Bind{Key: p.Key, Addr: claim.Addr()}
		holders := filter(p.Sockets, func(s ledger.Socket) bool {
			// A crashing server leaves connections of its own in TIME_WAIT.
			return bind.Against(s.Socket) != port.Apart && (s.State != port.TimeWait || !s.Accepted)
		})
		if len(holders) > 0 {
			found = append(found, victim{pod: claim.Pod, who: claim.Who(), bind: bind, confidence: report.Likely, holders: holders})
		}
	}
	return found
}

func failingWithout(n *ledger.Node, claim ledger.Claim) bool {
	return claim.Pod.HostNetwork && claim.State == report.Unmet && !claim.Pod.Terminating() &&
		claim.Pod.Container(claim.Container).Failing(n.Now)
}

// failedOnMany reports whether a claim is unmet, and its pod has found more ports taken than an agent may keep track of.
func (n *Node) failedOnMany(claim ledger.Claim) bool {
	if !claim.Pod.HostNetwork || claim.State != report.Unmet || claim.Pod.Terminating() || len(n.Snapshot.FailedBinds) <= report.ManyPorts {
		return false
	}
	if n.failures == nil {
		n.failures = map[string]int{}
		for _, f := range n.Snapshot.FailedBinds {
			if len(f.Holders) > 0 && !f.MovedOn {
				n.failures[f.Owner.PodUID]++
			}
		}
	}
	return n.failures[cmp.Or(claim.Pod.StaticUID, claim.Pod.UID)] > report.ManyPorts
}

// foundAnother reports whether the process took another port in place of the one that it missed. A declared port has
// no stand-in but in its own range, and stands in for an undeclared one only at the end of a search.
func foundAnother(n *ledger.Node, p *ledger.Port, f ledger.Failure) bool {
	if p.Declares(f.Pod) {
		return f.MovedOn && n.InDeclaredRange(f.Pod, p.Key)
	}
	next := port.Key{Protocol: p.Protocol, Port: f.MovedTo}
	isNext := func(c port.Claim) bool { return c.Key == next }
	endsSearch := func(last port.FailedBind) bool {
		return last.Owner.ContainerID == f.Owner.ContainerID && last.MovedTo == f.MovedTo && last.LikeSearch()
	}
	return f.MovedOn &&
		(f.Fallback != 0 || !slices.ContainsFunc(f.Pod.Claims, isNext) || slices.ContainsFunc(n.Snapshot.FailedBinds, endsSearch))
}

// Unrecovered reports whether a failed bind is that of a pod which still suffers from it, or has failed for good.
func Unrecovered(n *ledger.Node, p *ledger.Port, f ledger.Failure) bool {
	pod := f.Pod
	if pod == nil || pod.Terminating() || pod.Phase == corev1.PodSucceeded {
		return false
	}
	bound := func(s ledger.Socket) bool { return s.Is(pod) && s.Who.Container == f.Who.Container }
	failing := pod.Failing(n.Now) != nil
	switch {
	case slices.ContainsFunc(p.Sockets, bound), foundAnother(n, p, f):
		return false
	case failing || p.Declares(pod):
		return true
	default:
		// A process that failed once and ended, in a pod that runs on, was no server.
		return f.Owner.PID != 0 || n.Now.Sub(f.Last) < object.StableAfter
	}
}
