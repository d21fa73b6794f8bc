package tunnel

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/kube/kubetest"
)

func useEmptyCache(t *testing.T) { useCache(t, t.TempDir()) }

func useCache(t *testing.T, dir string) {
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, dir)
	}
}

// limited is a cluster as someone sees it who may not list all pods.
type limited struct {
	// running have a pod with the aggregator's labels.
	running []string
	// The caller has the Role portdrift-query, edit or view in these.
	query, edit, view []string
	// namespaces is nil where they may not be listed, and hint is what the Events in "team" name.
	namespaces []string
	hint       string
	requests   atomic.Int32
}

func (l *limited) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.requests.Add(1)
	namespace, resource, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/"), "/")
	switch {
	case r.Method == http.MethodPost:
		review := kubetest.Decode[*authorizationv1.SelfSubjectAccessReview](r)
		asked := review.Spec.ResourceAttributes
		review.Status.Allowed = slices.Contains(l.edit, asked.Namespace) || asked.Subresource == "portforward" && slices.Contains(l.query, asked.Namespace)
		w.Header().Set("Content-Type", "application/json")
		kubetest.Must(0, json.NewEncoder(w).Encode(review))
	case r.URL.Path == "/api/v1/namespaces" && l.namespaces != nil:
		var list corev1.NamespaceList
		for _, name := range l.namespaces {
			list.Items = append(list.Items, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		kubetest.Reply(w, &list)
	case resource == "events" && namespace == "team":
		hint := metav1.ObjectMeta{Annotations: map[string]string{"portdrift/aggregator-namespace": l.hint}}
		kubetest.Reply(w, &corev1.EventList{Items: []corev1.Event{{ObjectMeta: hint}}})
	case resource == "pods" && slices.Contains(slices.Concat(l.query, l.edit, l.view), namespace):
		aggregatorsIn("", l.running...).ServeHTTP(w, r)
	default:
		kubetest.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
	}
}

// found is the aggregator's namespace, or the error.
func found(t *testing.T, c *kube.Client, near ...string) string {
	pod, err := findAggregator(t.Context(), c, "", near...)
	if err == nil {
		return pod.Namespace
	}
	if !strings.Contains(err.Error(), "--aggregator-namespace") {
		t.Errorf("%q does not name the flag", err)
	}
	return "error: " + err.Error()
}

func TestSearchWithFewRights(t *testing.T) {
	useEmptyCache(t)
	ops, team, both := []string{"ops"}, []string{"team"}, []string{"ops", "team"}
	const needs = "error: looking for the aggregator needs the Role portdrift-query in namespace "
	for name, test := range map[string]struct {
		api        *limited
		near, want string
	}{
		"the caller's namespace":     {&limited{running: ops, query: ops}, "ops", "ops"},
		"an Event's hint":            {&limited{running: ops, query: ops, hint: "ops"}, "team", "ops"},
		"the list of namespaces":     {&limited{running: ops, query: ops, namespaces: both}, "", "ops"},
		"a usual namespace":          {&limited{running: []string{"monitoring"}, query: []string{"monitoring"}}, "", "monitoring"},
		"no clue":                    {&limited{running: ops, query: ops}, "team", needs + "portdrift"},
		"a hint, and no Role":        {&limited{running: ops, hint: "ops"}, "team", needs + "ops"},
		"a hint that is no name":     {&limited{running: ops, query: ops, hint: "team/../ops"}, "team", needs + "portdrift"},
		"a look-alike and the real":  {&limited{running: both, query: ops, edit: team, hint: "ops"}, "team", "ops"},
		"a look-alike, only in view": {&limited{running: both, query: ops, view: team, hint: "ops"}, "team", "ops"},
		"a forged hint":              {&limited{running: both, query: ops, edit: team, hint: "team", namespaces: both}, "team", "ops"},
		"a look-alike alone":         {&limited{running: both, edit: team, hint: "team"}, "team", "error: no aggregator is known: a pod in namespace team"},
		"two that could be it":       {&limited{running: both, query: both, namespaces: both}, "team", "error: there are aggregators in the namespaces ops, team"},
	} {
		if got := found(t, kubetest.Serve(t, test.api), test.near); !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestTheSearchIsBounded(t *testing.T) {
	useEmptyCache(t)
	api := &limited{}
	for i := range 10 * maxListed {
		api.namespaces = append(api.namespaces, fmt.Sprint("team-", i))
	}
	found(t, kubetest.Serve(t, api), "team")
	if got := api.requests.Load(); got < maxListed || got > maxListed+20 {
		t.Errorf("got %d requests", got)
	}
}

func TestTheNamespaceIsRemembered(t *testing.T) {
	useEmptyCache(t)
	api := &limited{running: []string{"ops"}, query: []string{"ops", "tools"}}
	c := kubetest.Serve(t, api)
	kubetest.Must(Dialer(t.Context(), c, "ops"))
	if got := found(t, c); got != "ops" {
		t.Errorf("after the flag: got %q", got)
	}
	if got := found(t, kubetest.Serve(t, api)); got == "ops" {
		t.Error("another cluster shares the memory")
	}
	if _, err := Dialer(t.Context(), c, "typo"); err == nil || recall(c) != "ops" {
		t.Errorf("after a wrong flag: %v, and %q is remembered", err, recall(c))
	}
	api.running = []string{"tools"}
	kubetest.Must(Dialer(t.Context(), c, "", "tools"))
	if got := found(t, c); got != "tools" {
		t.Errorf("after a move: got %q", got)
	}
}

func TestTheMemoryDecidesAmongSeveral(t *testing.T) {
	useEmptyCache(t)
	c := kubetest.Serve(t, aggregatorsIn("", "a", "b"))
	kubetest.Must(Dialer(t.Context(), c, "b"))
	if got := found(t, c); got != "b" {
		t.Errorf("got %q", got)
	}
}

func TestAnUnusableCacheIsNoError(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	kubetest.Must(0, os.WriteFile(file, nil, 0o600))
	for _, dir := range []string{file, ""} {
		useCache(t, dir)
		if _, err := Dialer(t.Context(), kubetest.Serve(t, aggregatorsIn("", "ops")), ""); err != nil {
			t.Errorf("with the cache in %q: %v", dir, err)
		}
	}
}
