//go:build e2e

package controlplane

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/test/internal/plane"
)

// admin is a control plane, with what these tests do to it.
type admin struct{ *plane.Plane }

func startPlane(t *testing.T) *admin { return &admin{plane.Start(t)} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// send makes a request as the administrator. The body and the answer are JSON, and may be nil.
func (p *admin) send(method, path string, body, answer any) error {
	request := must(http.NewRequest(method, p.Config.Host+path, nil))
	if body != nil {
		request.Body = io.NopCloser(bytes.NewReader(must(json.Marshal(body))))
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := p.HTTP.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", method, path, text)
	}
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(text, answer)
}

func (p *admin) apply(t *testing.T, manifests string) {
	t.Helper()
	p.Kubectl(t, manifests, "apply", "--validate=false", "-f", "-")
}

// clientAs connects with the rights of a ServiceAccount in the namespace portdrift.
func (p *admin) clientAs(t *testing.T, account string) *kube.Client {
	config := rest.CopyConfig(p.Config)
	config.BearerToken = p.Kubectl(t, "", "-n", "portdrift", "create", "token", account)
	return must(kube.Connect(config))
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
