package manifest

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"

	"github.com/portdrift/portdrift/internal/model/object"
)

// strictDecoder has an empty scheme, so it decodes every version of a kind into the type that it is given.
var strictDecoder = json.NewSerializerWithOptions(
	json.DefaultMetaFactory, nil, runtime.NewScheme(), json.SerializerOptions{Strict: true})

// origin is where an object was first given, and its index in its slice of the set.
type origin struct {
	source          string
	document, index int
}

// isLive reports whether an object came from an API server, which has therefore accepted it.
func isLive(in object.API) bool { return in.GetUID() != "" || in.GetResourceVersion() != "" }

// decode reads an object of a built-in kind as strictly as the API server does. The function that it
// returns adds the object to the set, or returns the error.
func (r *reader) decode(kind object.Kind, raw []byte) (store func() error) {
	in := object.NewAPI(kind)
	_, _, err := strictDecoder.Decode(raw, nil, in)
	err = cmp.Or(explainDecoding(err, isLive(in) && !r.Apply), validate(in))
	if err != nil {
		name := cmp.Or(object.Ref{Kind: kind, Name: in.GetName()}.String(), string(kind))
		return func() error { return fmt.Errorf("%s: %w", name, err) }
	}
	if kind != object.KindNode {
		in.SetNamespace(cmp.Or(in.GetNamespace(), r.Namespace))
	}
	if in.GetName() == "" {
		in.SetName(r.generateName(kind, in))
	}
	ref := object.Ref{Kind: kind, Namespace: in.GetNamespace(), Name: in.GetName()}
	switch typed := in.(type) {
	case *corev1.Node:
		if !r.Apply {
			return storeIn(r, &r.set.Nodes, ref, object.FromNode(typed), isLive(in))
		}
		return func() error {
			r.skipped[string(kind)] = true
			return nil
		}
	case *corev1.Service:
		return storeIn(r, &r.set.Services, ref, object.FromService(typed), isLive(in))
	case *corev1.Pod:
		if !r.Apply {
			return storeIn(r, &r.set.Pods, ref, object.FromPod(typed), isLive(in))
		}
	}
	return storeIn(r, &r.set.Workloads, ref, object.FromWorkload(in), isLive(in))
}

// generateName gives a unique name to an object that has only metadata.generateName.
func (r *reader) generateName(kind object.Kind, in object.API) string {
	ref := object.Ref{Kind: kind, Namespace: in.GetNamespace(), Name: strings.TrimRight(in.GetGenerateName(), "-.")}
	if _, taken := r.seen[ref]; taken {
		return fmt.Sprintf("%s-%d", ref.Name, len(r.seen)+1)
	}
	return ref.Name
}

// storeIn returns a function that adds value to list. A later dump of an object replaces an earlier
// one. Two manifests of one object must be equal.
func storeIn[T object.Node | object.Pod | object.Service | object.Workload](
	r *reader, list *[]*T, ref object.Ref, value *T, live bool,
) func() error {
	return func() error {
		first, again := r.seen[ref]
		switch {
		case !again:
			r.seen[ref] = origin{r.source.name, r.document, len(*list)}
			*list = append(*list, value)
		case live:
			(*list)[first.index] = value
		case !reflect.DeepEqual((*list)[first.index], value):
			return fmt.Errorf("%s: it is given twice, and differs from the one in document %d of %s",
				ref, first.document, first.source)
		}
		return nil
	}
}
