package admission

import (
	"encoding/json"
	"fmt"
	"strconv"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/analysis/explain"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Mode says what becomes of an object that is certainly blocked.
type Mode string

// The modes.
const (
	Warn Mode = "warn"
	Deny Mode = "deny"
)

// OverrideAnnotation, set to "true" on an object, turns its refusal into a warning.
const OverrideAnnotation = "portdrift/allow-conflict"

// outcome is a label of the metric.
type outcome string

const (
	free       outcome = "free"
	unknown    outcome = "unknown"
	warned     outcome = "warned"
	denied     outcome = "denied"
	overridden outcome = "overridden"
	skipped    outcome = "skipped"
	failed     outcome = "error"
)

type decision struct {
	outcome  outcome
	warnings []string
	refusal  string
}

func (w *Webhook) decide(request *admissionv1.AdmissionRequest) (decision, error) {
	applied, err := decode(request, request.Object.Raw)
	if err != nil || applied == nil || isManaged(applied) {
		return decision{outcome: skipped}, err
	}
	var old object.API
	if request.Operation == admissionv1.Update {
		if old, err = decode(request, request.OldObject.Raw); err != nil {
			return decision{}, err
		}
	}
	review, err := explain.NewReview(w.view(), applied, old)
	if err != nil {
		return decision{}, err
	}
	audience := wording.Namespace(request.Namespace)
	warnings := audience.Warnings(review.Warning())
	switch {
	case len(warnings) == 0 && review.Verdict() == report.Unknown:
		return decision{outcome: unknown}, nil
	case len(warnings) == 0:
		return decision{outcome: free}, nil
	case w.Mode != Deny, request.Namespace == metav1.NamespaceSystem, request.Namespace == w.Namespace:
		return decision{outcome: warned, warnings: warnings}, nil
	}
	override, _ := strconv.ParseBool(applied.GetAnnotations()[OverrideAnnotation])
	switch added, certain := review.Refusal(); {
	case !certain:
		return decision{outcome: warned, warnings: warnings}, nil
	case override:
		return decision{outcome: overridden, warnings: warnings}, nil
	default:
		return decision{outcome: denied, refusal: audience.Refusal(added, OverrideAnnotation)}, nil
	}
}

// decode returns nil for a request that is not about a whole pod, workload or Service. It passes over unknown
// fields, since the API server may be newer.
func decode(request *admissionv1.AdmissionRequest, raw []byte) (object.API, error) {
	kind := object.Kind(request.Kind.Kind)
	in, builtIn := object.NewAPI(kind), request.Kind.Group == "" || request.Kind.Group == "apps" || request.Kind.Group == "batch"
	if in == nil || !builtIn || kind == object.KindNode || request.SubResource != "" || len(raw) == 0 {
		return nil, nil
	}
	if err := json.Unmarshal(raw, in); err != nil {
		return nil, fmt.Errorf("decoding the object: %w", err)
	}
	in.SetNamespace(request.Namespace)
	if in.GetName() == "" {
		in.SetName(in.GetGenerateName())
	}
	return in, nil
}

// isManaged reports whether a controller or a kubelet made the object, so that nobody would read a warning.
// The chart's match conditions keep these away too.
func isManaged(in object.API) bool {
	_, mirror := in.GetAnnotations()[corev1.MirrorPodAnnotationKey]
	return mirror || metav1.GetControllerOfNoCopy(in) != nil
}
