// Package kube is the Kubernetes API client. It lists and watches the nodes, pods and Services behind claims.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/portdrift/portdrift/internal/text"
)

// requestTimeout bounds every request but a watch.
const requestTimeout = 30 * time.Second

// Client is a connection to an API server. It uses one REST client for every group, because the
// generated clients link in all of the API.
type Client struct {
	Config *rest.Config
	REST   *rest.RESTClient
}

// Connect prepares a client. It sends nothing.
func Connect(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(
		corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, authenticationv1.AddToScheme, discoveryv1.AddToScheme,
		authorizationv1.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath = "/api"
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	// Every agent's token is reviewed after a restart. The default of 5 a second would take 17
	// minutes for 5,000 nodes.
	config.QPS, config.Burst = 1000, 2000
	config.WarningHandlerWithContext = rest.NoWarnings{}
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	api, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the Kubernetes client: %w", err)
	}
	return &Client{Config: config, REST: api}, nil
}

// Do sends a request with a timeout, and decodes the response.
func Do(ctx context.Context, request *rest.Request, into runtime.Object) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return Brief(request.Do(ctx).Into(into))
}

// Query builds a request to list or watch a resource of the core group.
func (c *Client) Query(resource string, options metav1.ListOptions) *rest.Request {
	return c.REST.Get().Resource(resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (c *Client) version(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := c.REST.Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return "", Brief(err)
	}
	body, _ := result.Raw()
	var info version.Info
	if json.Unmarshal(body, &info) != nil {
		return "", fmt.Errorf("%s does not answer like a Kubernetes API server", c.Config.Host)
	}
	return info.GitVersion, nil
}

// briefError is an error of client-go, on one line and without the request's URL.
type briefError struct{ error }

// Brief wraps an error of client-go so that its message is one short line.
func Brief(err error) error {
	if err == nil {
		return nil
	}
	return briefError{err}
}

func (e briefError) Unwrap() error { return e.error }

func (e briefError) Error() string {
	message := e.error.Error()
	if failed, ok := errors.AsType[*url.Error](e.error); ok {
		message = "the API server cannot be reached: " + failed.Err.Error()
	}
	if errors.Is(e.error, context.DeadlineExceeded) {
		message = "the API server did not answer in time"
	}
	return text.Clip(text.Line(message), 500)
}
