package kube

import (
	"context"
	"math"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/portdrift/portdrift/internal/model/object"
)

// deployment is a trimmed Deployment. Its rollout is zero unless its pods claim a port.
type deployment struct {
	ref     object.Ref
	rollout object.Rollout
}

func (d *deployment) Ref() object.Ref { return d.ref }

func trimDeployment(in *appsv1.Deployment) *deployment {
	workload := object.FromWorkload(in)
	trimmed := &deployment{ref: workload.Ref}
	if len(workload.Claims) == 0 {
		return trimmed
	}
	trimmed.rollout.Paused = in.Spec.Paused
	// The largest number stands for no deadline, and a rollout that never moves again must still be reported.
	if seconds := ptr.Deref(in.Spec.ProgressDeadlineSeconds, 0); seconds != math.MaxInt32 {
		trimmed.rollout.Deadline = time.Duration(seconds) * time.Second
	}
	return trimmed
}

// watchRollouts is optional: without it, every Deployment is taken to have the defaults.
func (w *watcher) watchRollouts(ctx context.Context) {
	deployments := w.newSource(resource{
		kind: object.KindDeployment, path: appsPath, newList: func() apiList { return &appsv1.DeploymentList{} },
	})
	set := func(d *deployment) { w.sink.SetRollout(d.ref, d.rollout) }
	runInformer(ctx, deployments, trimDeployment, set, func(ref object.Ref) { w.sink.SetRollout(ref, object.Rollout{}) })
}
