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

// ForClashes says how to get a pod past the claims that are in its way on one node.
func ForClashes(pod *object.Pod, clashes []schedule.Clash, now time.Time) report.Reason {
	at := slices.IndexFunc(clashes, func(c schedule.Clash) bool { return !c.Holder.Leaving(now) })
	if at < 0 {
		return wording.WaitForHolder
	}
	holder, key := clashes[at].Holder, clashes[at].Wanted.Key
	switch side := PodSide(holder, port.Owner{}); {
	case holder.Terminating():
		return wording.ForceDelete.Of(side.Who)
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
