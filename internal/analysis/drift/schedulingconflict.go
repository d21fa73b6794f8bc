package drift

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// maxWaiting bounds the workloads reported as waiting for one port on one node.
const maxWaiting = 4

func schedulingConflict(n Node, p *ledger.Port) []*report.Finding {
	if !n.ClaimsKnown || len(p.Claims) == 0 {
		return nil
	}
	var findings []*report.Finding
	add := func(request *schedule.Request, pods int, fate string) {
		clashes := filter(request.Clashes(n.Object.Name), func(c schedule.Clash) bool { return c.Wanted.Key == p.Key })
		if len(clashes) > 0 {
			findings = append(findings, waitingFinding(n, request, clashes, pods, fate))
		}
	}
	for _, rejection := range schedule.Rejections(n.Store, n.Object.Name) {
		add(rejection.Request, rejection.Pods, "was rejected by the kubelet")
	}
	if n.Queue != nil {
		for _, group := range n.Queue.Blocked(n.Object, p.Key, maxWaiting) {
			add(group.Request, group.Size(), "is Pending")
		}
	}
	return findings
}

func waitingFinding(n Node, request *schedule.Request, clashes []schedule.Clash, pods int, fate string) *report.Finding {
	pod, wanted := request.Pod, clashes[0].Wanted
	f := finding(report.Info, wanted.Addr(), ledger.PodOwner(pod, wanted.Container))
	var names []string
	for _, clash := range clashes {
		holder := ledger.PodOwner(clash.Holder, clash.Held.Container)
		if slices.Contains(f.Holders, holder) {
			continue
		}
		f.Holders, names = append(f.Holders, holder), append(names, DescribeHolder(pod, clash.Holder, n.Now))
		if !advice.Leaving(clash.Holder, n.Now) {
			f.Severity = report.Critical
		}
	}
	if pods > 1 {
		fate += fmt.Sprintf(", like %d more of %s", pods-1, pod.Workload)
	}
	f.Summary = fmt.Sprintf("%s %s: %s is claimed by %s.", f.Subject, fate, wanted.Key, text.List(names, 3))
	f.Fix = advice.ForClashes(pod, clashes, n.Now)
	// A new node is of no use to a pod that is pinned to this one.
	if f.Severity == report.Critical && request.Pinned() == "" && n.ScalingUp != nil && n.ScalingUp(pod.Group()) {
		f.Severity, f.Fix = report.Warning, "Wait: an autoscaler is adding a node for it."
	}
	return f
}
