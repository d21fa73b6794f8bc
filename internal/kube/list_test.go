package kube_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/kube/kubetest"
)

// threePages is a number of pods that takes three requests to list.
const threePages = 1001

func TestList(t *testing.T) {
	server := newPodServer(threePages, false)
	client := kubetest.Serve(t, server)
	set, version, err := client.List(t.Context())
	if err != nil || len(set.Pods) != threePages || version != "v1.34.3" {
		t.Errorf("got %d pods of %q, %v", len(set.Pods), version, err)
	}
	server.update(func() { server.forbidden = "nodes" })
	closed := httptest.NewServer(nil)
	closed.Close()
	website := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })
	for want, client := range map[string]*kube.Client{
		"listing nodes: Forbidden by the test": client,
		"the API server cannot be reached":     kubetest.Must(kube.Connect(&rest.Config{Host: closed.URL})),
		"does not answer like a Kubernetes":    kubetest.Serve(t, website),
	} {
		if _, _, err := client.List(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
