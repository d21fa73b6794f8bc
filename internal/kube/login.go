package kube

import (
	"context"
	"fmt"
	"net/http"

	"k8s.io/client-go/rest"
)

// LogIn runs the kubeconfig's credential plugin, with no timeout. Otherwise client-go would run it
// inside the next request, whose timeout would then include an interactive login. It sends nothing
// to the API server, and returns at once while the cached credentials are valid.
func (c *Client) LogIn(ctx context.Context) error {
	if c.Config.ExecProvider == nil && c.Config.AuthProvider == nil {
		return nil
	}
	// Credentials are cached by configuration, so the real transport gets the same ones.
	transport, err := rest.HTTPWrappersForConfig(c.Config, discard{})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.REST.Get().URL().String(), nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("logging in: %w", Brief(err))
	}
	return response.Body.Close()
}

// discard is a transport that sends nothing.
type discard struct{}

func (discard) RoundTrip(request *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody, Request: request}, nil
}
