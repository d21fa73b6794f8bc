package auth

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/kube/kubetest"
)

// reviewToken is a fake TokenReview endpoint. A token is "account audience pod uid node", or a prefix of that.
func reviewToken(w http.ResponseWriter, r *http.Request) {
	review := kubetest.Decode[*authenticationv1.TokenReview](r)
	words := strings.Fields(review.Spec.Token)
	if words[0] == "outage" {
		kubetest.Refuse(w, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
		return
	}
	if status := &review.Status; len(words) >= 2 {
		status.Authenticated = true
		status.Audiences = words[1:2]
		status.User = authenticationv1.UserInfo{
			Username: "system:serviceaccount:ns:" + words[0],
			Extra:    map[string]authenticationv1.ExtraValue{},
		}
		keys := []string{"pod-name", "pod-uid", "node-name"}
		for i, value := range words[2:] {
			status.User.Extra["authentication.kubernetes.io/"+keys[i]] = []string{value}
		}
	}
	kubetest.Reply(w, review)
}

func TestReview(t *testing.T) {
	api := http.NewServeMux()
	api.HandleFunc("POST /apis/authentication.k8s.io/v1/tokenreviews", reviewToken)
	api.HandleFunc("GET /api/v1/namespaces/ns/pods/{name}", func(w http.ResponseWriter, r *http.Request) {
		switch name := r.PathValue("name"); name {
		case "gone":
			kubetest.Refuse(w, http.StatusNotFound, metav1.StatusReasonNotFound)
		case "forbidden":
			kubetest.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
		default:
			kubetest.Reply(w, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{UID: "u"},
				Spec:       corev1.PodSpec{NodeName: strings.TrimPrefix(name, "on")},
			})
		}
	})
	reviewer := NewReviewer(kubetest.Serve(t, api), "ns", "agent")
	for token, want := range map[string]string{
		"agent portdrift pod u node1":   "node1",
		"agent portdrift onnode2 u":     "node2",
		"agent portdrift onnode2 older": "refused",
		"agent portdrift on u":          "refused",
		"agent portdrift gone u":        "refused",
		"agent portdrift":               "refused",
		"agent other pod u node1":       "refused",
		"agent2 portdrift pod u node1":  "refused",
		"junk":                          "refused",
		"":                              "refused",
		"agent portdrift forbidden u":   "unanswered",
		"outage":                        "unanswered",
	} {
		got, err := reviewer.Review(t.Context(), token)
		if failure, ok := errors.AsType[refusal](err); ok && failure.Refused() {
			got += "refused"
		} else if err != nil {
			got += "unanswered"
		}
		if got != want {
			t.Errorf("token %q: got %s (%v), want %s", token, got, err, want)
		}
	}
}

func TestReviewsInFlightAreBounded(t *testing.T) {
	var inFlight atomic.Int32
	reviewer := NewReviewer(kubetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if now := inFlight.Add(1); now > maxConcurrentReviews {
			t.Errorf("%d reviews in flight", now)
		}
		time.Sleep(10 * time.Millisecond)
		inFlight.Add(-1)
		reviewToken(w, r)
	})), "ns", "agent")
	var agents sync.WaitGroup
	for range 5 * maxConcurrentReviews {
		agents.Go(func() {
			if _, err := reviewer.Review(t.Context(), "agent portdrift pod u node1"); err != nil {
				t.Error(err)
			}
		})
	}
	agents.Wait()
}
