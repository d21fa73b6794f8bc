package kube

import (
	"context"
	"math"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/portdrift/portdrift/internal/model/object"
)

// progressDeadline is a trimmed Deployment. Its deadline is zero unless its pods claim a port.
type progressDeadline struct {
	deployment object.Ref
	deadline   time.Duration
}

func (d *progressDeadline) Ref() object.Ref { return d.deployment }

func trimDeployment(in *appsv1.Deployment) *progressDeadline {
	workload := object.FromWorkload(in)
	trimmed := &progressDeadline{deployment: workload.Ref}
	// The largest number stands for no deadline, and a rollout that never moves again must still be reported.
	if seconds := ptr.Deref(in.Spec.ProgressDeadlineSeconds, 0); len(workload.Claims) > 0 && seconds != math.MaxInt32 {
		trimmed.deadline = time.Duration(seconds) * time.Second
	}
	return trimmed
}

// watchDeadlines is optional: without it, every Deployment is taken to have the default.
func (w *watcher) watchDeadlines(ctx context.Context) {
	deployments := w.newSource(resource{
		kind: object.KindDeployment, path: appsPath, newList: func() apiList { return &appsv1.DeploymentList{} },
	})
	set := func(d *progressDeadline) { w.sink.SetProgressDeadline(d.deployment, d.deadline) }
	runInformer(ctx, deployments, trimDeployment, set, func(ref object.Ref) { w.sink.SetProgressDeadline(ref, 0) })
}
