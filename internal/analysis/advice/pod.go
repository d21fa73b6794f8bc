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
	"github.com/portdrift/portdrift/internal/text"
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

// RecreateOn is Recreate, but keeps the pod on its node if another would take its ports meanwhile.
func RecreateOn(n *ledger.Node, pod *object.Pod) report.Reason {
	heir, key := heirOf(n, pod)
	if heir == nil {
		return Recreate(pod)
	}
	label := text.Quote("io.kubernetes.pod.uid=" + pod.NodeUID())
	return wording.RestartSandbox.Of(ledger.PodOwner(heir, "")).Ports(key).Named("$(crictl pods -q --state ready --label " + label + ")")
}

// heirOf returns a Pending pod of another workload that only this pod's claims keep off the node, and a port that it waits for.
func heirOf(n *ledger.Node, pod *object.Pod) (*object.Pod, port.Key) {
	stays := func(c schedule.Clash) bool { return c.Holder != pod && !c.Holder.Terminating() }
	held := func(c schedule.Clash) bool { return c.Holder == pod }
	for other := range n.Objects.Unbound() {
		if pinned := schedule.PinnedNode(other); pinned != "" && pinned != pod.Node || !schedule.Waits(other) || other.IsPlaceholder() || other.Group() == pod.Group() {
			continue
		}
		request := schedule.NewRequest(n.Objects, other)
		clashes := request.Clashes(n.Objects, pod.Node)
		if at := slices.IndexFunc(clashes, held); at >= 0 && !slices.ContainsFunc(clashes, stays) && request.Exclusion(n.Object).None() {
			return other, clashes[at].Wanted.Key
		}
	}
	return nil, port.Key{}
}

// bundledTraefik is the LoadBalancer Service that k3s installs by itself.
var bundledTraefik = object.Ref{Kind: object.KindService, Namespace: "kube-system", Name: "traefik"}

// ForPending gives the fix for a pod that the clashes keep off one node, and says whether it will get a node by itself.
// A paused rollout counts as one that will until its deadline has passed.
func ForPending(v *view.View, pod *object.Pod, clashes []schedule.Clash, outlook schedule.Outlook) (fix report.Reason, passes bool) {
	wait := toWait(v, pod, clashes, outlook)
	switch {
	case outlook.MidRollout && v.Objects.Rollout(pod.Workload).Paused && !outlook.Vacating(v.Now):
		return wording.ResumeRollout.Of(ledger.PodOwner(pod, "")), !wait.IsZero()
	case !wait.IsZero():
		return wait, true
	}
	if fix := forReservation(v, pod, clashes); !fix.IsZero() {
		return fix, false
	}
	return forClashes(pod, clashes, outlook, v.Now), false
}

// toWait says why the pod will get a node by itself. It is zero if the pod will not.
func toWait(v *view.View, pod *object.Pod, clashes []schedule.Clash, outlook schedule.Outlook) report.Reason {
	all := func(passes func(holder *object.Pod) bool) bool {
		return !slices.ContainsFunc(clashes, func(c schedule.Clash) bool { return !c.Holder.Leaving(v.Now) && !passes(c.Holder) })
	}
	switch {
	case all(func(*object.Pod) bool { return false }):
		return wording.WaitForHolder
	case slices.ContainsFunc(clashes, func(c schedule.Clash) bool { return c.Holder.Terminating() && !c.Holder.Leaving(v.Now) }):
		return report.Reason{}
	case outlook.RollingOut(v.Now, v.Objects.Rollout(pod.Workload).Deadline):
		return wording.WaitForRollout
	case outlook.Vacating(v.Now):
		return wording.WaitForOtherNode
	case outlook.Away != "" && all(func(holder *object.Pod) bool { return holder.Group() == pod.Group() }):
		return wording.WaitForNode.On(outlook.Away)
	case pod.Job != "" && all(func(holder *object.Pod) bool { return holder.Namespace == pod.Namespace && holder.Job == pod.Job }):
		return wording.WaitForOwnJob
	case pod.Workload.Kind == object.KindCronJob && v.Now.Sub(pod.Created) < object.DefaultProgressDeadline &&
		all(func(holder *object.Pod) bool { return holder.Workload == pod.Workload }):
		return wording.WaitForEarlierRun
	default:
		return report.Reason{}
	}
}

// forClashes says how to get a pod past the claims that are in its way on one node, of which not all are leaving.
func forClashes(pod *object.Pod, clashes []schedule.Clash, outlook schedule.Outlook, now time.Time) report.Reason {
	at := slices.IndexFunc(clashes, func(c schedule.Clash) bool { return !c.Holder.Leaving(now) })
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
	case pod.Workload.Kind == object.KindCronJob && holder.Workload == pod.Workload:
		return wording.ForbidOverlap.Of(side.Who)
	case pod.Workload.Name != "" && holder.Workload == pod.Workload:
		return wording.OnePodPerNode.Of(side.Who).Ports(key)
	case side.Standing > platform.Ordinary:
		return Separate(side, PodSide(pod, port.Owner{}), key)
	case platform.KnownByNumber(key.Port):
		return wording.KeepApartOrRemove.Of(managed(side.Who)).Ports(key)
	default:
		return wording.MoveOrRemove.Of(managed(side.Who)).Ports(key)
	}
}
