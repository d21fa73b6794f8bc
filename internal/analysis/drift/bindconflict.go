package drift

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// BindConflict is a pod that cannot bind a port because someone else holds it.
const BindConflict report.Kind = "BindConflict"

func init() {
	register(Rule{
		Kind: BindConflict, Direction: Contested, Cause: report.CauseBind,
		precedence: 30, needs: []port.Source{port.SourceClaims, port.SourceSockets}, find: bindConflict, mayPersist: failedUnseen,
	})
}

func bindConflict(n *Node, p *ledger.Port) (findings []*report.Finding) {
	for _, v := range victims(n, p) {
		f := finding(report.Critical, v.bind.Addr, v.who, ledger.Owners(v.holders)...)
		f.Confidence, f.Until = v.confidence, until(v.pod)
		holder, holds := v.holders[0], wording.AllHold(v.holders)
		summary, obstacle, fix := wording.CannotBind, holds, advice.ForHolder(n.Node, holder, v.side())
		if v.confidence == report.Likely {
			summary = wording.LikelyCannotBind
		}
		otherPodListens := holder.Pod != nil && holder.Pod != v.pod && holder.State == port.Listen
		if v.released {
			summary, obstacle = wording.CouldNotBind, wording.WhenItLastTried.With(holds)
			fix = wording.RestartPod.With(advice.Recreate(v.pod), fix)
		} else if otherPodListens && (!p.Declares(v.pod) || !p.Declares(holder.Pod)) {
			fix = wording.Sentences.With(fix, wording.DeclaringIsNoCure)
		}
		f.Reasons = &report.FindingReasons{Summary: summary.Of(v.who).At(p.Key, v.bind.Addr).With(holds), Obstacle: obstacle, Fix: fix}
		findings = append(findings, f)
	}
	findings = append(findings, refusedForService(n, p)...)
	// Of a workload's pods, only the first gets a finding. That should be a live one, or else the last to have ended.
	slices.SortStableFunc(findings, func(a, b *report.Finding) int {
		if a.Until.IsZero() || b.Until.IsZero() {
			return a.Until.Compare(b.Until)
		}
		return b.Until.Compare(a.Until)
	})
	return findings
}

func until(pod *object.Pod) time.Time {
	if !pod.Finished() {
		return time.Time{}
	}
	return pod.Ended().Add(aftermath)
}

// refusedForService finds the binds that an eBPF program is likely to have refused, since a Service has the port.
func refusedForService(n *Node, p *ledger.Port) (findings []*report.Finding) {
	for _, failure := range p.Failures {
		at := slices.IndexFunc(p.Exposures, func(e ledger.Exposure) bool { return e.Via != ledger.HealthCheck })
		if !failure.MaybeRefused || at < 0 || !Unrecovered(n.Node, p, failure) {
			continue
		}
		e, who := p.Exposures[at], failure.Who
		who.PID = 0
		f := finding(report.Critical, failure.Addr, who, e.Who())
		f.Confidence, f.Until = report.Likely, until(failure.Pod)
		refused := wording.RefusedForService.At(p.Key, failure.Addr).Of(e.Who()).With(wording.Via(e.Via))
		f.Reasons = &report.FindingReasons{Summary: wording.CannotBindBecause.Of(who).With(refused), Obstacle: refused, Fix: advice.ForExposure(e, p.Key)}
		findings = append(findings, f)
	}
	return findings
}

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

// Unrecovered reports whether a failed bind is that of a pod which still suffers from it, or has failed for good.
func Unrecovered(n *ledger.Node, p *ledger.Port, f ledger.Failure) bool {
	pod := f.Pod
	if pod == nil || pod.Terminating() || pod.Phase == corev1.PodSucceeded {
		return false
	}
	bound := func(s ledger.Socket) bool { return s.Is(pod) && s.Who.Container == f.Who.Container }
	failing := pod.Failing(n.Now) != nil
	switch {
	case slices.ContainsFunc(p.Sockets, bound), f.MovedOn && (!p.Declares(pod) || n.InDeclaredRange(pod, p.Key)):
		return false
	case failing || p.Declares(pod):
		return true
	default:
		// A process that failed once and ended, in a pod that runs on, was no server.
		return f.Owner.PID != 0 || n.Now.Sub(f.Last) < object.StableAfter
	}
}

// failedUnseen reports whether the finding rests on a bind from before the node's present agent, and nothing has changed since.
func failedUnseen(n *ledger.Node, f *report.Finding) bool {
	pod, p := n.Objects.Pod(object.Ref{Namespace: f.Subject.Namespace, Name: f.Subject.Name}), n.Port(f.Key())
	if f.Confidence != report.Confirmed || pod == nil || pod.Terminating() || pod.Finished() || n.SawBinds(pod.Container(f.Subject.Container)) {
		return false
	}
	known := slices.ContainsFunc(p.Failures, func(f ledger.Failure) bool { return f.Pod == pod }) ||
		slices.ContainsFunc(p.Sockets, func(s ledger.Socket) bool { return s.Is(pod) })
	return !known && slices.ContainsFunc(p.Sockets, func(s ledger.Socket) bool {
		return slices.ContainsFunc(f.Holders, func(holder report.Owner) bool { return holder.Stable() == s.Who.Stable() })
	})
}

// NeedProbe lists the ports on which a pod lacks a socket that no listener explains, so that only a
// probe can tell more. It is urgent when such a pod is failing.
func NeedProbe(n *ledger.Node) (ports port.Set, urgent bool) {
	var keys []port.Key
	for _, p := range n.Ports {
		if slices.ContainsFunc(p.Sockets, listens) {
			continue
		}
		failing := slices.ContainsFunc(p.Claims, func(c ledger.Claim) bool { return failingWithout(n, c) }) ||
			slices.ContainsFunc(p.Failures, func(f ledger.Failure) bool { return len(f.Held) > 0 && Unrecovered(n, p, f) && !f.Pod.Finished() })
		unserved := func(c ledger.Claim) bool {
			return c.Pod.HostNetwork && shouldServe(n, c) && !n.InDeclaredRange(c.Pod, p.Key)
		}
		if failing || slices.ContainsFunc(p.Claims, unserved) {
			keys = append(keys, p.Key)
			urgent = urgent || failing
		}
	}
	return port.SetOfKeys(keys...), urgent
}

func listens(s ledger.Socket) bool { return s.State == port.Listen }
