package auth

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/text"
)

const (
	audience = "portdrift"
	// maxConcurrentReviews protects the API server when all agents reconnect at once.
	maxConcurrentReviews = 32
	maxTokenBytes        = 16 << 10
)

// Reviewer finds the node that an agent's token may report for.
type Reviewer struct {
	client          *kube.Client
	namespace, user string
	slots           chan struct{}
}

// NewReviewer accepts the pods of one ServiceAccount.
func NewReviewer(c *kube.Client, namespace, serviceAccount string) *Reviewer {
	return &Reviewer{
		client: c, namespace: namespace, user: "system:serviceaccount:" + namespace + ":" + serviceAccount,
		slots: make(chan struct{}, maxConcurrentReviews),
	}
}

// refusal is the error for a token that is not accepted.
type refusal string

func (r refusal) Error() string { return string(r) }

// Refused distinguishes a refusal from a review that could not be made.
func (refusal) Refused() bool { return true }

// Review returns the node of the pod to which a token is bound. An error with a Refused method
// rejects the token. Any other error means that the API server could not answer.
func (r *Reviewer) Review(ctx context.Context, token string) (node string, err error) {
	if token == "" || len(token) > maxTokenBytes {
		return "", refusal("the token is missing or far too long")
	}
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-ctx.Done():
		return "", fmt.Errorf("waiting to review a token: %w", ctx.Err())
	}
	body := &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{audience}},
	}
	request := r.client.REST.Post().AbsPath("/apis/authentication.k8s.io/v1/tokenreviews").Body(body)
	var review authenticationv1.TokenReview
	if err := kube.Do(ctx, request, &review); err != nil {
		return "", fmt.Errorf("reviewing a token: %w", err)
	}
	status := review.Status
	extra := func(key string) string {
		if values := status.User.Extra["authentication.kubernetes.io/"+key]; len(values) == 1 {
			return values[0]
		}
		return ""
	}
	switch {
	case !status.Authenticated:
		reason := "the API server does not accept the token: " + cmp.Or(status.Error, "no reason given")
		return "", refusal(text.Clip(text.Line(reason), 300))
	case !slices.Contains(status.Audiences, audience):
		return "", refusal("the token is not for the audience " + audience)
	case status.User.Username != r.user:
		return "", refusal(fmt.Sprintf("the token is that of %q, not of %q", status.User.Username, r.user))
	case extra("pod-name") == "" || extra("pod-uid") == "":
		return "", refusal("the token is not bound to a pod")
	case extra("node-name") != "":
		return extra("node-name"), nil
	}
	return r.nodeOf(ctx, extra("pod-name"), extra("pod-uid"))
}

// nodeOf is for Kubernetes before 1.30, whose reviews do not include the node.
func (r *Reviewer) nodeOf(ctx context.Context, name, uid string) (string, error) {
	var pod corev1.Pod
	err := kube.Do(ctx, r.client.REST.Get().Namespace(r.namespace).Resource("pods").Name(name), &pod)
	switch {
	case apierrors.IsNotFound(err), err == nil && string(pod.UID) != uid:
		return "", refusal(fmt.Sprintf("the token's pod %q is gone", name))
	case err != nil:
		return "", fmt.Errorf("getting the token's pod: %w", err)
	case pod.Spec.NodeName == "":
		return "", refusal(fmt.Sprintf("the token's pod %q is on no node", name))
	}
	return pod.Spec.NodeName, nil
}
