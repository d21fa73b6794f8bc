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
	source          *source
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
		return refuse(kind, in.GetName(), err)
	}
	ref := r.identify(kind, in)
	switch typed := in.(type) {
	case *corev1.Node:
		if !r.Apply {
			return storeIn(r, &r.contents.Nodes, ref, object.FromNode(typed), isLive(in))
		}
		return func() error {
			r.contents.Skipped[string(kind)]++
			return nil
		}
	case *corev1.Service:
		return storeIn(r, &r.contents.Services, ref, object.FromService(typed), isLive(in))
	case *corev1.Pod:
		if !r.Apply {
			return storeIn(r, &r.contents.Pods, ref, object.FromPod(typed), isLive(in))
		}
	}
	return storeIn(r, &r.contents.Workloads, ref, object.FromWorkload(in), isLive(in))
}

func refuse(kind object.Kind, name string, err error) (store func() error) {
	what := cmp.Or(object.Ref{Kind: kind, Name: name}.String(), string(kind))
	return func() error { return fmt.Errorf("%s: %w", what, err) }
}

// identify gives the object a namespace and a name if it has none.
func (r *reader) identify(kind object.Kind, in object.API) object.Ref {
	if _, isNode := in.(*corev1.Node); !isNode {
		in.SetNamespace(cmp.Or(in.GetNamespace(), r.Namespace))
	}
	ref := object.Ref{Kind: kind, Namespace: in.GetNamespace(), Name: in.GetName()}
	if ref.Name == "" {
		ref.Name = r.generateName(ref, in.GetGenerateName())
		in.SetName(ref.Name)
	}
	return ref
}

// generateName gives a unique name to an object that has only metadata.generateName.
func (r *reader) generateName(ref object.Ref, prefix string) string {
	ref.Name = strings.TrimRight(prefix, "-.")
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
			r.seen[ref] = origin{r.source, r.document, len(*list)}
			*list = append(*list, value)
			r.notePosition(ref)
		case live:
			(*list)[first.index] = value
		case !reflect.DeepEqual((*list)[first.index], value):
			return fmt.Errorf("%s: %w", ref, givenTwice(first, r.source))
		}
		return nil
	}
}

func (r *reader) notePosition(ref object.Ref) {
	switch {
	case !r.Apply:
	case ref.Kind == object.KindService:
		r.servicePositions = append(r.servicePositions, r.position())
	default:
		r.contents.Positions = append(r.contents.Positions, r.position())
	}
}
