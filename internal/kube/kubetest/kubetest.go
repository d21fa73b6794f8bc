// Package kubetest has the parts from which tests build a fake API server.
package kubetest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"

	"github.com/portdrift/portdrift/internal/kube"
)

// Must returns the value, and panics on an error.
func Must[T any](value T, err error) T {
	utilruntime.Must(err)
	return value
}

var codecs = func() runtime.NegotiatedSerializer {
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(authenticationv1.AddToScheme(scheme))
	utilruntime.Must(authorizationv1.AddToScheme(scheme))
	return serializer.NewCodecFactory(scheme).WithoutConversion()
}()

// Protobuf is the wire format that the client asks for.
var Protobuf, _ = runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)

// Serve runs the handler on loopback until the test ends, and returns a client for it.
func Serve(tb testing.TB, handler http.Handler) *kube.Client {
	server := httptest.NewServer(handler)
	tb.Cleanup(server.Close)
	return Must(kube.Connect(&rest.Config{Host: server.URL}))
}

// Encode returns an object as protobuf.
func Encode(item runtime.Object) []byte {
	return Must(runtime.Encode(codecs.EncoderForVersion(Protobuf.Serializer, corev1.SchemeGroupVersion), item))
}

// Decode returns the object in a request's body.
func Decode[T runtime.Object](r *http.Request) T {
	return Must(runtime.Decode(Protobuf.Serializer, Must(io.ReadAll(r.Body)))).(T)
}

// Reply responds with an object.
func Reply(w http.ResponseWriter, item runtime.Object) {
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	_, _ = w.Write(Encode(item))
}

// Refuse responds with a failure, whose message has two lines.
func Refuse(w http.ResponseWriter, code int, reason metav1.StatusReason) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Code:     int32(code),
		Reason:   reason,
		Message:  string(reason) + "\nby the test",
	})
}

// Background runs a function until stop is called or the test ends.
func Background(tb testing.TB, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(tb.Context())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	tb.Cleanup(stop)
	return stop
}

// Guarded is a lock for state that a test shares with the goroutines under test.
type Guarded struct{ sync.Mutex }

// With calls a function with the lock held.
func (g *Guarded) With(access func()) {
	g.Lock()
	defer g.Unlock()
	access()
}

// Await polls a condition, with the lock held, until it is true.
func (g *Guarded) Await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for {
		var done bool
		g.With(func() { done = condition() })
		if done {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
