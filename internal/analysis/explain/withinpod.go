package explain

import (
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// ownConflict finds two declarations of one pod that cannot both hold, on any node. Its reason is zero if there are none.
// A probe proves nothing here, since one container's may well be answered by another.
func ownConflict(workload *object.Workload) conflict {
	pod := workload.Pod()
	between := func(cause report.Cause, reason, fix report.Reason, key port.Key, first, second string) conflict {
		holder := ledger.PodOwner(pod, first)
		return conflict{
			cause: cause, reason: reason.Ports(key).Of(holder, ledger.PodOwner(pod, second)), fix: fix.Ports(key), holders: []report.Owner{holder},
		}
	}
	claims := map[port.Key][]port.Claim{}
	for _, claim := range workload.Claims {
		for _, first := range claims[claim.Key] {
			switch {
			// The API server accepts this in a template, and then refuses it in its pods.
			case first.HostIP == claim.HostIP && !first.Sidecar && !claim.Sidecar:
				return between(report.CauseOther, wording.DeclaredTwice, wording.DeclareOnce, claim.Key, first.Container, claim.Container)
			case first.Container == claim.Container:
			case pod.HostNetwork && claim.Bind().Against(first.Bind().Listener()) == port.Overlaps:
				return between(report.CauseBind, wording.ContainersShare, wording.OneContainerEach, claim.Key, first.Container, claim.Container)
			case !pod.HostNetwork && port.AddrsMeet(first.Addr(), claim.Addr()):
				return between(report.CauseCapture, wording.ContainersShareHostPort, wording.DeclareOnce, claim.Key, first.Container, claim.Container)
			}
		}
		claims[claim.Key] = append(claims[claim.Key], claim)
	}
	containers := map[port.Key]string{}
	for _, p := range workload.ContainerPorts {
		if first, declared := containers[p.Key]; declared && first != p.Container {
			return between(report.CauseBind, wording.ContainersShare, wording.OneContainerEach, p.Key, first, p.Container)
		}
		containers[p.Key] = p.Container
	}
	return conflict{}
}
