package kube

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// PodRight is a verb on the pods of a namespace, or with a Name on one of them.
type PodRight struct{ Namespace, Name, Verb, Subresource string }

// Has asks the API server whether the caller has a right.
func (c *Client) Has(ctx context.Context, r PodRight) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: r.Namespace, Name: r.Name, Verb: r.Verb, Resource: "pods", Subresource: r.Subresource,
		},
	}}
	err := Do(ctx, c.REST.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").Body(review), review)
	return review.Status.Allowed, err
}
