package advice

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// Recreate says how to replace a pod with a new one. Deleting it does that only if it has a controller.
func Recreate(pod *object.Pod) report.Reason {
	switch who := ledger.PodOwner(pod, ""); {
	case pod.StaticUID != "":
		return wording.MoveManifest
	case pod.Workload.Name == "":
		return wording.ReplacePod.Of(who)
	default:
		return wording.DeletePod.Of(who)
	}
}

// bundledTraefik is the LoadBalancer Service that k3s installs by itself.
var bundledTraefik = object.Ref{Kind: object.KindService, Namespace: "kube-system", Name: "traefik"}

// ToWait says why a pod that the clashes keep off one node will get a node by itself. It is zero if the pod will not.
func ToWait(v *view.View, pod *object.Pod, clashes []schedule.Clash, outlook schedule.Outlook) report.Reason {
	all := func(passes func(holder *object.Pod) bool) bool {
		return !slices.ContainsFunc(clashes, func(c schedule.Clash) bool { return !c.Holder.Leaving(v.Now) && !passes(c.Holder) })
	}
	switch {
	case all(func(*object.Pod) bool { return false }):
		return wording.WaitForHolder
	case slices.ContainsFunc(clashes, func(c schedule.Clash) bool { return c.Holder.Terminating() && !c.Holder.Leaving(v.Now) }):
		return report.Reason{}
	case outlook.RollingOut(v.Now, v.Objects.ProgressDeadline(pod.Workload)):
		return wording.WaitForRollout
	case outlook.Vacating(v.Now):
		return wording.WaitForOtherNode
	case outlook.Away != "" && all(func(holder *object.Pod) bool { return holder.Group() == pod.Group() }):
		return wording.WaitForNode.On(outlook.Away)
	case pod.Job != "" && all(func(holder *object.Pod) bool { return holder.Namespace == pod.Namespace && holder.Job == pod.Job }):
		return wording.WaitForOwnJob
	default:
		return report.Reason{}
	}
}

// ForClashes says how to get a pod past the claims that are in its way on one node.
func ForClashes(pod *object.Pod, clashes []schedule.Clash, outlook schedule.Outlook, now time.Time) report.Reason {
	at := slices.IndexFunc(clashes, func(c schedule.Clash) bool { return !c.Holder.Leaving(now) })
	if at < 0 {
		return wording.WaitForHolder
	}
	holder, key := clashes[at].Holder, clashes[at].Wanted.Key
	switch side := PodSide(holder, port.Owner{}); {
	case holder.Terminating():
		return wording.ForceDelete.Of(side.Who)
	case outlook.Unready != nil && holder.Workload == pod.Workload:
		return wording.MendNewPod.Of(ledger.PodOwner(outlook.Unready, ""))
	case holder.OtherRevisionOf(pod):
		return wording.DropSurge.Of(side.Who)
	case holder.Balances != nil && *holder.Balances == bundledTraefik:
		return wording.DisableTraefik.Of(side.Who)
	case pod.Balances != nil || holder.Balances != nil:
		return wording.SeparateServiceLB
	case pod.Node != "":
		return wording.DropNodeName
	case pod.Workload.Name != "" && holder.Workload == pod.Workload:
		return wording.OnePodPerNode.Of(side.Who).Ports(key)
	case side.Standing > platform.Ordinary:
		return Separate(side, PodSide(pod, port.Owner{}), key)
	default:
		return wording.MoveOrRemove.Of(side.Who).Ports(key)
	}
}
