package drift

import (
	"time"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
)

// DescribeHolder names a pod whose claim is in another's way, with what that means for waiting.
func DescribeHolder(pod, holder *object.Pod, now time.Time) string {
	name := ledger.PodOwner(holder, "").String()
	switch {
	case advice.Leaving(holder, now):
		return name + ", which is terminating"
	case holder.Terminating():
		return name + ", which is terminating and past its deadline"
	case holder.Nominated != "" && holder.Node == "":
		return name + ", which is nominated to the node"
	case advice.OldRevision(pod, holder):
		return name + ", its own old revision"
	case holder.Name != "" && holder.Workload.Name != "" && holder.Balances == nil:
		return name + " of " + holder.Workload.String()
	default:
		return name
	}
}
