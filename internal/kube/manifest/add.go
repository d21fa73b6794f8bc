package manifest

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/object"
)

// sighting is where an object was first given, and its index in its slice of the set.
type sighting struct {
	source          string
	document, index int
}

// add checks one object of a built-in kind, and keeps what bears on ports.
func (r *reader) add(kind object.Kind, raw []byte) error {
	in := object.NewAPI(kind)
	err := r.decode(in, raw)
	if err == nil {
		err = validate(in)
	}
	if err == nil {
		err = r.keep(kind, in)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", cmp.Or(object.Ref{Kind: kind, Name: in.GetName()}.String(), string(kind)), err)
	}
	return nil
}

func (r *reader) keep(kind object.Kind, in object.API) error {
	if kind != object.KindNode {
		in.SetNamespace(cmp.Or(in.GetNamespace(), r.Namespace))
	}
	if in.GetName() == "" {
		in.SetName(r.generateName(kind, in))
	}
	ref := object.Ref{Kind: kind, Namespace: in.GetNamespace(), Name: in.GetName()}
	switch typed := in.(type) {
	case *corev1.Node:
		if r.Apply {
			r.skipped[string(kind)] = true
			return nil
		}
		return put(r, &r.set.Nodes, ref, object.FromNode(typed), isLive(in))
	case *corev1.Service:
		return put(r, &r.set.Services, ref, object.FromService(typed), isLive(in))
	case *corev1.Pod:
		if !r.Apply {
			return put(r, &r.set.Pods, ref, object.FromPod(typed), isLive(in))
		}
	}
	return put(r, &r.set.Workloads, ref, object.FromWorkload(in), isLive(in))
}

// generateName keeps apart the objects that leave their names to the API server.
func (r *reader) generateName(kind object.Kind, in object.API) string {
	ref := object.Ref{Kind: kind, Namespace: in.GetNamespace(), Name: strings.TrimRight(in.GetGenerateName(), "-.")}
	if _, taken := r.seen[ref]; taken {
		return fmt.Sprintf("%s-%d", ref.Name, len(r.seen)+1)
	}
	return ref.Name
}

// put lets a later dump of an object replace an earlier one. Of two manifests that differ, it
// cannot know which is meant.
func put[T object.Node | object.Pod | object.Service | object.Workload](r *reader, list *[]*T, ref object.Ref, value *T, live bool) error {
	first, again := r.seen[ref]
	switch {
	case !again:
		r.seen[ref] = sighting{r.source.name, r.document, len(*list)}
		*list = append(*list, value)
	case live:
		(*list)[first.index] = value
	case !reflect.DeepEqual((*list)[first.index], value):
		return fmt.Errorf("it is given twice, and differs from the one in document %d of %s", first.document, first.source)
	}
	return nil
}
