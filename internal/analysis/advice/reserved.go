package advice

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// forReservation is the fix for clashes in which the pod or a holder is a placeholder. It is zero for others.
func forReservation(v *view.View, pod *object.Pod, clashes []schedule.Clash) report.Reason {
	at := slices.IndexFunc(clashes, func(c schedule.Clash) bool {
		return !c.Holder.Terminating() && (pod.IsPlaceholder() || c.Holder.IsPlaceholder())
	})
	if at < 0 {
		return report.Reason{}
	}
	holder := clashes[at].Holder
	keys := schedule.WantedKeys(slices.DeleteFunc(slices.Clone(clashes), func(c schedule.Clash) bool { return c.Holder != holder }))
	switch who := ledger.PodOwner(holder, ""); {
	case !pod.IsPlaceholder():
		return wording.AvoidReserved.Ports(keys...)
	case holder.IsPlaceholder():
		return wording.SeparateEntries.Ports(keys...)
	case holder.Priority < pod.Priority && schedule.CanMove(v.Objects, holder):
		return wording.MoveForPlaceholder.Of(who)
	default:
		return wording.YieldToPlaceholder.Of(managed(who)).Ports(keys...)
	}
}

// OrReserve adds a reservation to the fix for a pod that cannot bind a daemon's port, if that would send it to another node.
func OrReserve(fix report.Reason, n *ledger.Node, p *ledger.Port, victim *object.Pod, holder ledger.Socket) report.Reason {
	if !holder.IsDaemon() || n.IsEphemeral(p.Port) || !p.Declares(victim) || victim.Priority > object.HighestUserPriority || !schedule.CanMove(n.Objects, victim) {
		return fix
	}
	return wording.Sentences.With(fix, wording.ReserveAndMove.Of(ledger.PodOwner(victim, "")))
}
