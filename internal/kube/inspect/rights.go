package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/text"
)

// right is a verb on pods, or on a subresource of theirs.
type right struct{ verb, subresource string }

var (
	listPods   = right{verb: "list"}
	execInPods = right{verb: "create", subresource: "exec"}
	// podRights are all that a short-lived pod takes.
	podRights = []right{{verb: "create"}, {verb: "get"}, execInPods, {verb: "delete"}}
)

func (r right) String() string { return strings.TrimSuffix(r.verb+" pods/"+r.subresource, "/") }

// rightsError is the rights that the caller lacks in each of some namespaces.
type rightsError struct {
	rights     []right
	namespaces []string
}

func missingRights(namespace string, rights ...right) error {
	return &rightsError{rights: rights, namespaces: []string{namespace}}
}

func (e *rightsError) Error() string {
	names := make([]string, len(e.rights))
	for at, r := range e.rights {
		names[at] = r.String()
	}
	where := "namespace " + e.namespaces[0]
	if len(e.namespaces) > 1 {
		where = "the namespaces " + text.List(e.namespaces, len(e.namespaces))
	}
	if len(names) == 1 {
		return fmt.Sprintf("the right to %s in %s is missing", names[0], where)
	}
	return fmt.Sprintf("the rights to %s in %s are missing", text.List(names, len(names)), where)
}

// addRefusal lists the same missing rights only once, with all their namespaces.
func addRefusal(refusals []error, err error) []error {
	if next, ok := errors.AsType[*rightsError](err); ok {
		for _, refusal := range refusals {
			if earlier, ok := errors.AsType[*rightsError](refusal); ok && slices.Equal(earlier.rights, next.rights) {
				earlier.namespaces = append(earlier.namespaces, next.namespaces...)
				return refusals
			}
		}
	}
	return append(refusals, err)
}

// checkRights names those that the caller lacks on a pod, or with no name on all pods. One that cannot be reviewed is
// left to the request that needs it.
func (i *Inspector) checkRights(ctx context.Context, namespace, name string, rights ...right) error {
	var missing []right
	for _, r := range rights {
		allowed, err := i.client.Has(ctx, kube.PodRight{Namespace: namespace, Name: name, Verb: r.verb, Subresource: r.subresource})
		if err == nil && !allowed {
			missing = append(missing, r)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return missingRights(namespace, missing...)
}
