package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var testCodecs = func() runtime.NegotiatedSerializer {
	scheme := runtime.NewScheme()
	must(0, errors.Join(corev1.AddToScheme(scheme), authenticationv1.AddToScheme(scheme)))
	return serializer.NewCodecFactory(scheme).WithoutConversion()
}()

var protobuf, _ = runtime.SerializerInfoForMediaType(testCodecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)

// serve returns a client of a stand-in for the API server.
func serve(tb testing.TB, handler http.Handler) *Client {
	server := httptest.NewServer(handler)
	tb.Cleanup(server.Close)
	return must(Connect(&rest.Config{Host: server.URL}))
}

func encode(item runtime.Object) []byte {
	return must(runtime.Encode(testCodecs.EncoderForVersion(protobuf.Serializer, corev1.SchemeGroupVersion), item))
}

func reply(w http.ResponseWriter, item runtime.Object) {
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	_, _ = w.Write(encode(item))
}

func refuse(w http.ResponseWriter, code int, reason metav1.StatusReason) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: string(reason) + "\nby the test",
	})
}

func received[T runtime.Object](r *http.Request) T {
	return must(runtime.Decode(protobuf.Serializer, must(io.ReadAll(r.Body)))).(T)
}

// background runs a function until the returned one is called or the test ends.
func background(tb testing.TB, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() { run(ctx); close(done) }()
	stop = func() { cancel(); <-done }
	tb.Cleanup(stop)
	return stop
}

// guarded is state that a test shares with the goroutines under test.
type guarded struct{ mu sync.Mutex }

func (g *guarded) with(access func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	access()
}

func (g *guarded) await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline, ok := time.Now().Add(30*time.Second), false; ; time.Sleep(5 * time.Millisecond) {
		if g.with(func() { ok = holds() }); ok {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
