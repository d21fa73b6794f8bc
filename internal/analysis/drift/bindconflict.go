package drift

import (
	"slices"
	"time"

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
		undercounts: true,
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

func listens(s ledger.Socket) bool { return s.State == port.Listen }
