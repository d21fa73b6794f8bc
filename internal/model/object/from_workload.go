package object

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// API is an object in the form that the API server and manifests give it.
type API interface {
	runtime.Object
	metav1.Object
}

// NewAPI returns an empty object of a built-in kind, or nil for any other kind.
func NewAPI(kind Kind) API {
	switch kind {
	case KindPod:
		return &corev1.Pod{}
	case KindNode:
		return &corev1.Node{}
	case KindService:
		return &corev1.Service{}
	case KindDaemonSet:
		return &appsv1.DaemonSet{}
	case KindDeployment:
		return &appsv1.Deployment{}
	case KindReplicaSet:
		return &appsv1.ReplicaSet{}
	case KindReplicationController:
		return &corev1.ReplicationController{}
	case KindStatefulSet:
		return &appsv1.StatefulSet{}
	case KindJob:
		return &batchv1.Job{}
	case KindCronJob:
		return &batchv1.CronJob{}
	case KindPodTemplate:
		return &corev1.PodTemplate{}
	}
	return nil
}

// TemplateOf returns an object's kind and the pod that it describes, or nil if it describes none.
func TemplateOf(in API) (Kind, *corev1.PodTemplateSpec) {
	switch in := in.(type) {
	case *corev1.Pod:
		return KindPod, &corev1.PodTemplateSpec{ObjectMeta: in.ObjectMeta, Spec: in.Spec}
	case *appsv1.DaemonSet:
		return KindDaemonSet, &in.Spec.Template
	case *appsv1.Deployment:
		return KindDeployment, &in.Spec.Template
	case *appsv1.ReplicaSet:
		return KindReplicaSet, &in.Spec.Template
	case *corev1.ReplicationController:
		return KindReplicationController, cmp.Or(in.Spec.Template, &corev1.PodTemplateSpec{})
	case *appsv1.StatefulSet:
		return KindStatefulSet, &in.Spec.Template
	case *batchv1.Job:
		return KindJob, &in.Spec.Template
	case *batchv1.CronJob:
		return KindCronJob, &in.Spec.JobTemplate.Spec.Template
	case *corev1.PodTemplate:
		return KindPodTemplate, &in.Template
	}
	return "", nil
}

// FromWorkload cuts down a pod or anything that makes pods. It returns nil for other objects.
func FromWorkload(in API) *Workload {
	kind, template := TemplateOf(in)
	if template == nil {
		return nil
	}
	spec := &template.Spec
	w := &Workload{
		Ref:      Ref{Kind: kind, Namespace: in.GetNamespace(), Name: in.GetName()},
		Replicas: 1, NodeName: spec.NodeName, HostNetwork: spec.HostNetwork, Priority: priorityOf(spec),
		Claims: claimsOf(spec), Placement: placementOf(template.Annotations, spec),
	}
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: *spec}
	w.Reserved, w.NeverPreempts = reservedOf(pod), ptr.Deref(spec.PreemptionPolicy, "") == corev1.PreemptNever
	if w.HostNetwork {
		w.Probed = probedOf(spec, w.Claims)
	} else {
		w.ContainerPorts = portsByContainer(spec)
	}
	if len(w.Wants()) > 0 && len(template.Labels) > 0 {
		w.Endpoint = endpointOf(pod)
	}
	w.admit()
	switch in := in.(type) {
	case *appsv1.DaemonSet:
		w.setDaemonSet(in.Spec.UpdateStrategy)
	case *appsv1.Deployment:
		w.setDeployment(&in.Spec)
	case *appsv1.ReplicaSet:
		w.Replicas = ptr.Deref(in.Spec.Replicas, 1)
	case *corev1.ReplicationController:
		w.Replicas = ptr.Deref(in.Spec.Replicas, 1)
	case *appsv1.StatefulSet:
		w.Replicas = ptr.Deref(in.Spec.Replicas, 1)
		w.KeepsPods = in.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
		rolling := ptr.Deref(in.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
		w.Unavailable = max(1, scaled(rolling.MaxUnavailable, "0%", w.Replicas, false))
	case *batchv1.Job:
		w.Replicas = parallelism(&in.Spec)
	case *batchv1.CronJob:
		w.Replicas = parallelism(&in.Spec.JobTemplate.Spec)
	}
	return w
}

// admit adds the tolerations with which admission lets a pod ride out a node's failure. Any mention
// of such a taint stops that, even one whose value keeps it from matching.
func (w *Workload) admit() {
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		mentioned := slices.ContainsFunc(w.Placement.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == "" || t.Key == key) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute)
		})
		if !mentioned {
			w.tolerate(corev1.TaintEffectNoExecute, key)
		}
	}
}

func (w *Workload) setDaemonSet(strategy appsv1.DaemonSetUpdateStrategy) {
	w.Replicas, w.KeepsPods = 0, strategy.Type == appsv1.OnDeleteDaemonSetStrategyType
	w.tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	w.tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure,
		corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if w.HostNetwork {
		w.tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	if !w.KeepsPods && strategy.RollingUpdate != nil {
		// Percentages are of a number of nodes that is not known here, and round up.
		w.Surge = scaled(strategy.RollingUpdate.MaxSurge, "0%", 1, true)
		w.Unavailable = scaled(strategy.RollingUpdate.MaxUnavailable, "0%", 1, true)
	}
	if w.Surge == 0 {
		w.Unavailable = max(1, w.Unavailable)
	}
}

func (w *Workload) setDeployment(spec *appsv1.DeploymentSpec) {
	w.Replicas = ptr.Deref(spec.Replicas, 1)
	if spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		w.Unavailable = w.Replicas
		return
	}
	rolling := ptr.Deref(spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
	w.Surge = scaled(rolling.MaxSurge, "25%", w.Replicas, true)
	w.Unavailable = scaled(rolling.MaxUnavailable, "25%", w.Replicas, false)
	if w.Surge == 0 {
		// The controller does the same, or the rollout could never begin.
		w.Unavailable = max(1, w.Unavailable)
	}
	w.Unavailable = min(w.Unavailable, w.Replicas)
}

func (w *Workload) tolerate(effect corev1.TaintEffect, keys ...string) {
	for _, key := range keys {
		toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
		if !slices.Contains(w.Placement.Tolerations, toleration) {
			w.Placement.Tolerations = append(w.Placement.Tolerations, toleration)
		}
	}
}

// scaled is zero for text that is no percentage, which the API server and manifest checks refuse.
func scaled(value *intstr.IntOrString, fallback string, total int32, roundUp bool) int32 {
	pods, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(value, intstr.FromString(fallback)), int(total), roundUp)
	return int32(pods)
}

func parallelism(job *batchv1.JobSpec) int32 {
	pods := ptr.Deref(job.Parallelism, 1)
	return min(pods, ptr.Deref(job.Completions, pods))
}
