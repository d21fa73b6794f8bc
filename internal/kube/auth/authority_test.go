package auth

import (
	"crypto/x509"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/kube/kubetest"
)

const testServerName = "portdrift-aggregator"

// installation is a fake API server with the Secret and the ConfigMap, and a fake clock.
type installation struct {
	*testing.T
	client    *kube.Client
	secret    *corev1.Secret
	configMap *corev1.ConfigMap
	writes    int
	now       time.Time
}

func install(t *testing.T) *installation {
	in := &installation{T: t, secret: &corev1.Secret{}, configMap: &corev1.ConfigMap{}, now: time.Now()}
	in.client = kubetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method + " " + strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/ns/") {
		case "PUT secrets/tls":
			in.secret = kubetest.Decode[*corev1.Secret](r)
			in.writes++
			fallthrough
		case "GET secrets/tls":
			kubetest.Reply(w, in.secret)
		case "PUT configmaps/ca":
			in.configMap = kubetest.Decode[*corev1.ConfigMap](r)
			in.writes++
			fallthrough
		case "GET configmaps/ca":
			kubetest.Reply(w, in.configMap)
		default:
			kubetest.Refuse(w, http.StatusNotFound, metav1.StatusReasonNotFound)
		}
	}))
	return in
}

func (in *installation) start() *Authority {
	a := NewAuthority(in.client, "ns", "tls", "ca", testServerName)
	a.now = func() time.Time { return in.now }
	return a
}

func (in *installation) published() string { return in.configMap.Data[caCertKey] }

// ensure calls Ensure, and verifies the serving certificate against the published CA and each earlier
// one. It verifies as an agent whose clock is half a day behind.
func (in *installation) ensure(a *Authority, earlier ...string) {
	in.Helper()
	if err := a.Ensure(in.Context()); err != nil {
		in.Fatal(err)
	}
	for _, trusted := range append(earlier, in.published()) {
		options := x509.VerifyOptions{
			DNSName: testServerName, Roots: x509.NewCertPool(), CurrentTime: in.now.Add(-day / 2),
		}
		options.Roots.AppendCertsFromPEM([]byte(trusted))
		if _, err := kubetest.Must(a.GetCertificate(nil)).Leaf.Verify(options); err != nil {
			in.Fatal(err)
		}
	}
}

func TestAuthorityWritesOnlyWhatIsMissing(t *testing.T) {
	in := install(t)
	in.ensure(in.start())
	in.ensure(in.start(), in.published())
	if in.writes != 2 || len(in.secret.Data) != 4 || strings.Contains(in.published(), "PRIVATE") {
		t.Errorf("%d writes left %d entries and published %s", in.writes, len(in.secret.Data), in.published())
	}
}

func TestAuthorityKeepsTrustThroughDamage(t *testing.T) {
	in := install(t)
	a := in.start()
	in.ensure(a)
	original := in.published()
	for _, damage := range []func(){
		func() { in.secret.Data = nil },
		func() { in.configMap.Data = nil },
		func() { in.secret.Data[caCertKey] = []byte("junk") },
		func() { delete(in.secret.Data, caKeyKey) },
		func() { delete(in.secret.Data, corev1.TLSPrivateKeyKey) },
	} {
		damage()
		in.ensure(a, original)
		in.ensure(in.start(), original)
	}
}

func TestAuthorityRenewsWithoutBreakingTrust(t *testing.T) {
	in := install(t)
	a := in.start()
	in.ensure(a)
	for range 250 {
		in.now = in.now.Add(30 * day)
		in.ensure(a, in.published())
		if left := kubetest.Must(a.GetCertificate(nil)).Leaf.NotAfter.Sub(in.now); left < servingRenewal {
			t.Fatalf("only %v left", left)
		}
	}
	if in.writes > 40 {
		t.Errorf("%d writes in 20 years", in.writes)
	}
	// The aggregator starts again after every certificate has expired.
	in.now = in.now.Add(2 * caLife)
	in.ensure(in.start())
}

func TestAuthorityAdoptsAChangedSecret(t *testing.T) {
	for _, withKey := range []bool{true, false} {
		in := install(t)
		a := in.start()
		in.ensure(a)
		other := kubetest.Must(credentials{}.renewed(testServerName, in.now))
		if !withKey {
			delete(other, caKeyKey)
		}
		in.secret.Data = maps.Clone(other)
		in.ensure(a, string(other[caCertKey]))
		if len(in.secret.Data) != len(other) {
			t.Errorf("the Secret has %d entries, want the %d given", len(in.secret.Data), len(other))
		}
	}
}

func TestAuthorityNamesAMissingObject(t *testing.T) {
	a := NewAuthority(install(t).client, "ns", "absent", "ca", testServerName)
	if err := a.Ensure(t.Context()); err == nil || !strings.Contains(err.Error(), "Secret ns/absent") {
		t.Errorf("got %v", err)
	}
	if _, err := a.GetCertificate(nil); err == nil {
		t.Error("got a certificate")
	}
}
