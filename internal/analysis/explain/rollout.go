package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// rollout is one workload's manifest, judged on each node.
type rollout struct {
	*forecast
	workload *object.Workload
	who      report.Owner
	pod      *candidatePod
	// usable are those of the judgements whose node does not exclude the pod.
	judgements, usable []*judgement
}

// rollOut judges a workload whose pods would be like this one.
func (f *forecast) rollOut(workload *object.Workload, pod *object.Pod) outcome {
	r := rollout{forecast: f, workload: workload, who: ledger.WorkloadOwner(workload.Ref), pod: f.manifestPod(workload.Ref, pod)}
	r.judgements = f.judgeEverywhere(r.pod)
	r.usable = eligible(r.judgements)
	daemonSet := workload.Ref.Kind == object.KindDaemonSet
	var o outcome
	switch twice := declaredTwice(pod); {
	case !twice.IsZero():
		return because(report.Blocked, twice, r.judgements, wording.DeclareOnce)
	case len(r.usable) == 0:
		return excludedEverywhere(r.judgements)
	case daemonSet:
		r.blockSurge(r.usable)
		o = conclude(r.judgements, r.usable, wording.Fits.Of(r.who).On(nodeNames(r.usable)...))
	default:
		o = r.placeReplicas()
	}
	fillsItsNodes := daemonSet || !f.Narrowed() && len(unblocked(r.usable)) == int(workload.Replicas)
	if workload.Surge > 0 && workload.Unavailable == 0 && o.verdict != report.Blocked && len(pod.Claims) > 0 && fillsItsNodes {
		o.addRisk(wording.NextDeadlock, wording.DropSurge.Of(r.who))
	}
	o.addHazards(r.usable)
	return o
}

func unblocked(judgements []*judgement) []*judgement {
	return where(judgements, func(j *judgement) bool { return j.verdict != report.Blocked })
}

// declaredTwice finds what the API server accepts in a template, and then refuses in its pods.
func declaredTwice(pod *object.Pod) report.Reason {
	containers := map[port.Claim]string{}
	for _, claim := range pod.Claims {
		if claim.Sidecar {
			continue
		}
		place := port.Claim{Key: claim.Key, HostIP: claim.HostIP}
		if first, twice := containers[place]; twice {
			return wording.DeclaredTwice.Ports(claim.Key).Of(ledger.PodOwner(pod, first), ledger.PodOwner(pod, claim.Container))
		}
		containers[place] = claim.Container
	}
	return report.Reason{}
}

// blockSurge blocks the nodes where the new pod would wait for an old pod that waits for it.
func (r rollout) blockSurge(judgements []*judgement) {
	if r.workload.Surge <= 0 {
		return
	}
	for _, j := range judgements {
		if old := oldPod(r.workload, r.pod.Clashes(r.Objects, j.node)); old != nil {
			who := ledger.PodOwner(old, "")
			j.markBlocked(report.CauseScheduling, wording.SurgeDeadlock.Ports(r.pod.keys...).Of(who), wording.DropSurge.Of(r.who), who)
			j.addNote(wording.WaitingIsNoUse)
		}
	}
}

// placeReplicas concludes for a workload that needs so many nodes, and any will do.
func (r rollout) placeReplicas() outcome {
	need := int(r.workload.Replicas)
	if len(r.workload.Claims) == 0 {
		need = min(need, 1)
	}
	if r.Narrowed() {
		// The other replicas, and a surge, may have room on the nodes that were left out.
		need = min(need, len(r.usable))
	} else if open := unblocked(r.usable); r.workload.Unavailable == 0 && len(open) == need {
		r.blockSurge(open)
	}
	open, free, blocked := unblocked(r.usable), withVerdict(r.usable, report.VerdictFree), withVerdict(r.usable, report.Blocked)
	fits := wording.ReplicasFit.Of(r.who).Count(need).On(nodeNames(free)...)
	implied := func(node *object.Node) bool { return node.Implied }
	switch {
	case need <= 0:
		return because(report.VerdictFree, wording.NoReplicas, r.judgements)
	case len(free) >= need:
		o := conclude(r.judgements, free, fits)
		if risky := withoutCause(blocked, report.CauseScheduling); len(risky) > 0 {
			o.addRisk(wording.MayChooseBad.On(nodeNames(risky)...).With(commonHeadline(risky)), wording.KeepOffNodes)
		}
		return o
	case len(open) >= need:
		return concludeWorst(r.judgements, open)
	case !r.Narrowed() && slices.ContainsFunc(r.Nodes, implied) && len(r.usable) < need:
		return because(report.Unknown, wording.TooFewSeen.Count(need, len(r.usable)), r.judgements)
	case len(blocked) > 0:
		o := concludeWorst(r.judgements, blocked)
		if len(open) > 0 {
			o.addNote(wording.FitsOnTooFew.Count(need, len(open)))
		}
		return o
	default:
		return because(report.Blocked, wording.TooFewNodes.Count(need, len(open)).Ports(r.pod.keys...), r.judgements, wording.LowerReplicas)
	}
}
