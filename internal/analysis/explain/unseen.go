package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// judgeUnseenStart allows for a server that failed to bind while no agent watched, and runs on.
func (j *judgement) judgeUnseenStart(n *ledger.Node, pod *object.Pod) {
	at := slices.IndexFunc(pod.Containers, func(c object.Container) bool { return c.State == object.Running && !n.SawBinds(&c) })
	if j.verdict != report.VerdictFree || at < 0 || n.Snapshot == nil {
		return
	}
	listens := false
	for s := range n.Snapshot.Listeners() {
		listens = listens || pod.HasUID(s.Owner.PodUID)
	}
	lacks := slices.ContainsFunc(j.unserved(pod.Ref()), func(key port.Key) bool { return !n.InDeclaredRange(pod, key) })
	if listens && !lacks && pod.Ready {
		j.addBindsGap(n, pod)
		return
	}
	c := &pod.Containers[at]
	j.markBindsUnseen(n, pod, wording.MayHaveFailed.Of(ledger.PodOwner(pod, c.Name)), j.pipeLog(pod, c, false))
}

// unseenBinds says which failed binds the agent does not know of.
func unseenBinds(n *ledger.Node, pod *object.Pod) report.Reason {
	switch {
	case !n.Sees(port.SourceBinds):
		return wording.NoBindsSeen
	case pod.Finished() && n.Now.Sub(n.Snapshot.BindsSince) > port.FailureTTL && n.Now.Sub(pod.Ended()) >= port.FailureTTL:
		return wording.BindsForgotten.For(port.FailureTTL)
	default:
		return wording.NoBindsBefore.When(n.Snapshot.BindsSince)
	}
}

func (j *judgement) markBindsUnseen(n *ledger.Node, pod *object.Pod, state, fix report.Reason) {
	j.decide(report.Unknown, wording.BindsUnseen.With(state, unseenBinds(n, pod)))
	j.addFix(fix)
	j.addBindsGap(n, pod)
}

// addBindsGap adds nothing where the node's own gap says more.
func (j *judgement) addBindsGap(n *ledger.Node, pod *object.Pod) {
	if n.Sees(port.SourceBinds) {
		j.gaps = append(j.gaps, wording.Gap(j.node, port.SourceBinds, unseenBinds(n, pod)))
	}
}
