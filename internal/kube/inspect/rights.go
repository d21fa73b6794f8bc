package inspect

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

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

func missingRights(namespace string, rights ...right) error {
	names := make([]string, len(rights))
	for at, r := range rights {
		names[at] = r.String()
	}
	if len(rights) == 1 {
		return fmt.Errorf("the right to %s in namespace %s is missing", names[0], namespace)
	}
	return fmt.Errorf("the rights to %s in namespace %s are missing", text.List(names, len(names)), namespace)
}

// checkRights names those that the caller lacks on a pod, or with no name on all pods. One that cannot be reviewed is
// left to the request that needs it.
func (i *Inspector) checkRights(ctx context.Context, namespace, name string, rights ...right) error {
	var missing []right
	for _, r := range rights {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: namespace, Name: name, Verb: r.verb, Resource: "pods", Subresource: r.subresource,
			},
		}}
		request := i.client.REST.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").Body(review)
		if kube.Do(ctx, request, review) == nil && !review.Status.Allowed {
			missing = append(missing, r)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return missingRights(namespace, missing...)
}
