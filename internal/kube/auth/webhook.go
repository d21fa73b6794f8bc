package auth

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/portdrift/portdrift/internal/kube"
)

// Webhook is the certificate with which one aggregator serves the API server. Its key is never stored,
// so it needs no renewal and works beside a certificate of the user's own.
type Webhook struct {
	Certificate   tls.Certificate
	client        *kube.Client
	configuration string
}

// NewWebhook makes a certificate for a host name, to be trusted by a ValidatingWebhookConfiguration.
func NewWebhook(c *kube.Client, configuration, host string) (*Webhook, error) {
	now := time.Now()
	certPEM, keyPEM, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "portdrift admission"}, DNSNames: []string{host},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(caLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	return &Webhook{Certificate: pair, client: c, configuration: configuration}, err
}

// Run keeps the certificate trusted until the context ends. It retries quickly at first, since Helm
// creates the configuration after the aggregator.
func (w *Webhook) Run(ctx context.Context) {
	const period = 15 * time.Second
	for wait := time.Second / 2; ctx.Err() == nil; wait = min(2*wait, period) {
		if err := w.Publish(ctx); err == nil {
			wait = period
		} else if wait == period && ctx.Err() == nil {
			slog.Warn("cannot publish the webhook's certificate, so nothing is reviewed", "configuration", w.configuration, "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
}

// trust is the part of a ValidatingWebhookConfiguration that is read and patched.
type trust struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Webhooks []struct {
		Name         string `json:"name"`
		ClientConfig struct {
			CABundle []byte `json:"caBundle"`
		} `json:"clientConfig"`
	} `json:"webhooks"`
}

// Publish adds the certificate to each webhook that lacks it.
func (w *Webhook) Publish(ctx context.Context) error {
	body, err := w.send(ctx, w.client.REST.Get())
	if err != nil {
		return err
	}
	var current trust
	if err := json.Unmarshal(body, &current); err != nil {
		return err
	}
	changed := false
	for i := range current.Webhooks {
		bundle := &current.Webhooks[i].ClientConfig.CABundle
		next, err := w.addTo(*bundle)
		if err != nil {
			return err
		}
		changed, *bundle = changed || !bytes.Equal(next, *bundle), next
	}
	if !changed {
		return nil
	}
	patch, err := json.Marshal(current)
	if err == nil {
		_, err = w.send(ctx, w.client.REST.Patch(types.StrategicMergePatchType).Body(patch))
	}
	return err
}

// addTo keeps the newest other certificate, which is that of the aggregator that a rollout is replacing.
func (w *Webhook) addTo(bundle []byte) ([]byte, error) {
	trusted, _ := cert.ParseCertsPEM(bundle)
	if slices.ContainsFunc(trusted, w.Certificate.Leaf.Equal) {
		return bundle, nil
	}
	return cert.EncodeCertificates(append(trusted[max(0, len(trusted)-1):], w.Certificate.Leaf)...)
}

func (w *Webhook) send(ctx context.Context, request *rest.Request) ([]byte, error) {
	body, err := request.AbsPath("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", w.configuration).
		SetHeader("Accept", runtime.ContentTypeJSON).Timeout(10 * time.Second).Do(ctx).Raw()
	return body, kube.Brief(err)
}
