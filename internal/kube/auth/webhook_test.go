package auth

import (
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/portdrift/portdrift/internal/kube/kubetest"
)

func TestTheLastTwoAggregatorsAreTrusted(t *testing.T) {
	const host = "portdrift-aggregator.ops.svc"
	var lock kubetest.Guarded
	stored, writes := []byte(`{"webhooks": [{"name": "a", "clientConfig": {"caBundle": "Cg=="}}, {"name": "b"}]}`), 0
	client := kubetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lock.With(func() {
			if r.Method == http.MethodPatch {
				stored = kubetest.Must(io.ReadAll(r.Body))
				writes++
			}
			_, _ = w.Write(stored)
		})
	}))
	var all []*Webhook
	for range 3 {
		all = append(all, kubetest.Must(NewWebhook(client, "portdrift", host)))
		// Those that overlap in a rollout take turns.
		for range 2 {
			for _, running := range all[max(0, len(all)-2):] {
				kubetest.Must(0, running.Publish(t.Context()))
			}
		}
	}
	var current trust
	lock.With(func() { kubetest.Must(0, json.Unmarshal(stored, &current)) })
	if writes != len(all) || len(current.Webhooks) != 2 {
		t.Errorf("%d writes, want one for each aggregator: %s", writes, stored)
	}
	for _, webhook := range current.Webhooks {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(webhook.ClientConfig.CABundle)
		for i, aggregator := range all {
			if _, err := aggregator.Certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); err == nil != (i > 0) {
				t.Errorf("webhook %s, aggregator %d: %v", webhook.Name, i, err)
			}
		}
	}
}
