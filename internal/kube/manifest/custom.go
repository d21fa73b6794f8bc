package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	kjson "sigs.k8s.io/json"

	"github.com/portdrift/portdrift/internal/model/object"
)

// custom is an object of a kind that is not built in, and that may have a pod template.
type custom struct {
	Metadata json.RawMessage `json:"metadata"`
	Spec     struct {
		Template       json.RawMessage `json:"template"`
		Replicas       json.RawMessage `json:"replicas"`
		Parallelism    json.RawMessage `json:"parallelism"`
		Strategy       json.RawMessage `json:"strategy"`
		UpdateStrategy json.RawMessage `json:"updateStrategy"`
	} `json:"spec"`
}

// strategy has the fields of a custom kind's strategy or updateStrategy, whichever controller it is for.
type strategy struct {
	Type string `json:"type"`
	// The limits stand here in OpenKruise's CloneSet.
	appsv1.RollingUpdateDeployment
	RollingUpdate *appsv1.RollingUpdateDeployment `json:"rollingUpdate"`
	// RollingParams is OpenShift's. Canary and BlueGreen are Argo's.
	RollingParams *appsv1.RollingUpdateDeployment `json:"rollingParams"`
	Canary        *appsv1.RollingUpdateDeployment `json:"canary"`
	BlueGreen     *struct{}                       `json:"blueGreen"`
}

// decodeCustom reads an object with a pod template at spec.template as the built-in kind that is most like it. It
// returns nil if there is none. A template that it cannot read is an error only in a kind that is known to hold a pod's.
func (r *reader) decodeCustom(head header, raw []byte) (store func() error) {
	var in custom
	_ = kjson.UnmarshalCaseSensitivePreserveInts(raw, &in) // A spec that is no mapping has no template.
	if !in.hasContainers() || checkKind(head) != nil {
		return nil
	}
	if head.group() == "apps" || head.group() == "batch" {
		return refuse(head.Kind, head.Metadata.Name, fmt.Errorf("%s has no kind %q: check its spelling", head.APIVersion, head.Kind))
	}
	like, err := in.asBuiltIn(head)
	if err != nil && !head.knownWorkload() {
		return nil
	} else if err != nil {
		return refuse(head.Kind, head.Metadata.Name, err)
	}
	// The group tells it from a built-in object of the same kind and name.
	ref := r.identify(head.Kind+object.Kind("."+cmp.Or(head.group(), head.APIVersion)), like)
	workload := object.FromWorkload(like)
	workload.Ref.Kind = head.Kind
	workload.KeepsPods = in.strategy().Type == "OnDelete"
	if head.Kind.RunsPerNode() && head.Kind != object.KindDaemonSet {
		// An older aggregator knows no other such kind, and would pass one that has no replicas.
		workload.Replicas = 1
	}
	return storeIn(r, &r.contents.Workloads, ref, workload, isLive(like))
}

func (h header) knownWorkload() bool {
	return h.group() == "apps.kruise.io" || h.isArgoRollout() || h.Kind == object.KindDeploymentConfig
}

func (h header) isArgoRollout() bool {
	return h.group() == "argoproj.io" && h.Kind == object.KindRollout
}

func (c *custom) hasContainers() bool {
	var template struct {
		Spec struct {
			Containers json.RawMessage `json:"containers"`
		} `json:"spec"`
	}
	_ = kjson.UnmarshalCaseSensitivePreserveInts(c.Spec.Template, &template) // Anything else has no containers.
	return template.Spec.Containers != nil
}

func (c *custom) strategy() (s strategy) {
	// A strategy of another shape is one that is not known.
	_ = kjson.UnmarshalCaseSensitivePreserveInts(firstOf(c.Spec.UpdateStrategy, c.Spec.Strategy), &s)
	return s
}

func firstOf(values ...json.RawMessage) json.RawMessage {
	for _, value := range values {
		if value != nil {
			return value
		}
	}
	return json.RawMessage("null")
}

// asBuiltIn returns a DaemonSet or a Deployment that would make the same pods.
func (c *custom) asBuiltIn(head header) (object.API, error) {
	replicas := firstOf(c.Spec.Replicas, c.Spec.Parallelism)
	if head.Kind.RunsPerNode() {
		replicas = firstOf()
	}
	raw := fmt.Appendf(nil, `{"metadata":%s,"spec":{"replicas":%s,"template":%s}}`,
		firstOf(c.Metadata), replicas, c.Spec.Template)
	deployment := &appsv1.Deployment{}
	_, _, err := strictDecoder.Decode(raw, nil, deployment)
	s := c.strategy()
	deployment.Spec.Strategy = s.asDeployment(head)
	var like object.API = deployment
	if head.Kind.RunsPerNode() {
		limits := ptr.Deref(s.RollingUpdate, appsv1.RollingUpdateDeployment{})
		daemonSet := &appsv1.DaemonSet{ObjectMeta: deployment.ObjectMeta, Spec: appsv1.DaemonSetSpec{Template: deployment.Spec.Template}}
		daemonSet.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: limits.MaxSurge, MaxUnavailable: limits.MaxUnavailable}
		like = daemonSet
	}
	return like, cmp.Or(explainDecoding(err, false), validate(like))
}

// asDeployment takes a controller that is not known, and that is given no maxSurge, to remove a pod before it makes the next.
func (s strategy) asDeployment(head header) appsv1.DeploymentStrategy {
	limits := *cmp.Or(s.Canary, s.RollingParams, s.RollingUpdate, &s.RollingUpdateDeployment)
	switch {
	case s.Type == "Recreate", s.Type == "OnDelete", s.Type == "Custom":
		return appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	case s.BlueGreen != nil:
		limits = appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("100%")), MaxUnavailable: new(intstr.FromInt32(0))}
	case head.isArgoRollout(), head.Kind == object.KindDeploymentConfig:
		// Their defaults are a Deployment's.
	case head.Kind == "CloneSet":
		limits.MaxUnavailable = cmp.Or(limits.MaxUnavailable, new(intstr.FromString("20%")))
		fallthrough
	default:
		limits.MaxSurge = cmp.Or(limits.MaxSurge, new(intstr.FromInt32(0)))
	}
	return appsv1.DeploymentStrategy{RollingUpdate: &limits}
}
