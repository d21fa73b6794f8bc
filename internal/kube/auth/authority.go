// Package auth manages the aggregator's CA and certificate, and reviews agents' tokens.
package auth

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/portdrift/portdrift/internal/kube"
)

// Authority keeps the aggregator's CA and certificate in a Secret, and the CA's certificate in a
// ConfigMap for the agents. It only gets and updates the two, which the installation creates.
type Authority struct {
	client                                   *kube.Client
	namespace, secret, configMap, serverName string
	now                                      func() time.Time

	mu sync.Mutex
	// last is what the Secret last held, from which an emptied one is refilled.
	last    credentials
	serving atomic.Pointer[tls.Certificate]
}

// NewAuthority issues certificates for the name that agents verify.
func NewAuthority(c *kube.Client, namespace, secret, configMap, serverName string) *Authority {
	return &Authority{client: c, namespace: namespace, secret: secret, configMap: configMap, serverName: serverName, now: time.Now}
}

// GetCertificate is for tls.Config.
func (a *Authority) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := a.serving.Load(); certificate != nil {
		return certificate, nil
	}
	return nil, errors.New("the aggregator has no certificate yet")
}

// Run repeats Ensure until the context ends. After a failure the last certificate stays in use.
func (a *Authority) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := a.Ensure(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("cannot keep the certificate up to date", "error", err)
		}
	}, 15*time.Second)
}

// Ensure adopts what the Secret holds, fills or renews it if need be, and publishes its CA.
func (a *Authority) Ensure(ctx context.Context) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// During a rollout another aggregator may write first, and then its CA is the one to adopt.
	for range 5 {
		if err = a.ensureSecret(ctx); err != nil {
			err = fmt.Errorf("filling Secret %s/%s: %w", a.namespace, a.secret, err)
		} else if err = a.ensureConfigMap(ctx); err != nil {
			err = fmt.Errorf("filling ConfigMap %s/%s: %w", a.namespace, a.configMap, err)
		}
		if !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}

func (a *Authority) at(request *rest.Request, resource, name string) *rest.Request {
	return request.Namespace(a.namespace).Resource(resource).Name(name)
}

func (a *Authority) ensureSecret(ctx context.Context) error {
	var secret corev1.Secret
	if err := kube.Do(ctx, a.at(a.client.REST.Get(), "secrets", a.secret), &secret); err != nil {
		return err
	}
	now, held := a.now(), credentials{}
	maps.Copy(held, secret.Data)
	lostKey := len(held[caKeyKey]) < len(a.last[caKeyKey]) && bytes.Equal(held[caCertKey], a.last[caCertKey])
	if lostKey || !held.usable(a.serverName, now) {
		maps.Copy(held, a.last)
	}
	next, err := held.renewed(a.serverName, now)
	if err != nil {
		return err
	}
	certificate, ok := next.serving(a.serverName, now)
	if !ok {
		return fmt.Errorf("its CA cannot vouch for %s: empty the Secret to have a new one made", a.serverName)
	}
	if !maps.EqualFunc(next, secret.Data, bytes.Equal) {
		secret.Data = next
		if err := kube.Do(ctx, a.at(a.client.REST.Put(), "secrets", a.secret).Body(&secret), &corev1.Secret{}); err != nil {
			return err
		}
		slog.Info("certificate stored", "secret", a.secret, "expires", certificate.Leaf.NotAfter)
	}
	a.last = next
	a.serving.Store(certificate)
	return nil
}

func (a *Authority) ensureConfigMap(ctx context.Context) error {
	var configMap corev1.ConfigMap
	if err := kube.Do(ctx, a.at(a.client.REST.Get(), "configmaps", a.configMap), &configMap); err != nil {
		return err
	}
	trusted := string(a.last[caCertKey])
	if configMap.Data[caCertKey] == trusted {
		return nil
	}
	if configMap.Data == nil {
		configMap.Data = map[string]string{}
	}
	configMap.Data[caCertKey] = trusted
	return kube.Do(ctx, a.at(a.client.REST.Put(), "configmaps", a.configMap).Body(&configMap), &corev1.ConfigMap{})
}
