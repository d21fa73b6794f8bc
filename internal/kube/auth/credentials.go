package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	caCertKey, caKeyKey = "ca.crt", "ca.key"

	day = 24 * time.Hour
	// backdating lets a node whose clock is behind accept a new certificate.
	backdating = day
	// The CA is renewed while it still outlives any certificate that it could sign.
	caLife, caRenewal           = 3650 * day, 730 * day
	servingLife, servingRenewal = 365 * day, 120 * day
)

// credentials are the data of the Secret: a CA and a serving certificate, with their keys, in PEM.
type credentials map[string][]byte

func (c credentials) authority() (tls.Certificate, bool) {
	pair, err := tls.X509KeyPair(c[caCertKey], c[caKeyKey])
	return pair, err == nil && pair.Leaf.IsCA
}

// serving returns the serving certificate, and whether an agent that trusts the CA accepts it at that time.
func (c credentials) serving(serverName string, at time.Time) (*tls.Certificate, bool) {
	pair, err := tls.X509KeyPair(c[corev1.TLSCertKey], c[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, false
	}
	options := x509.VerifyOptions{
		DNSName: serverName, CurrentTime: at, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(),
	}
	options.Roots.AppendCertsFromPEM(c[caCertKey])
	options.Intermediates.AppendCertsFromPEM(c[corev1.TLSCertKey])
	_, err = pair.Leaf.Verify(options)
	return &pair, err == nil
}

// usable reports whether the credentials can serve without a new CA, which every agent would have to reload.
func (c credentials) usable(serverName string, now time.Time) bool {
	_, canSign := c.authority()
	_, validNow := c.serving(serverName, now)
	return canSign || validNow
}

// renewed returns a copy in which each certificate that is missing, invalid or about to expire is reissued.
func (c credentials) renewed(serverName string, now time.Time) (credentials, error) {
	next := credentials{}
	maps.Copy(next, c)
	ca, canSign := c.authority()
	_, validNow := c.serving(serverName, now)
	if !canSign && validNow {
		// The certificate is from an external CA, so it cannot be renewed here.
		return next, nil
	}
	if !canSign || ca.Leaf.NotAfter.Before(now.Add(caRenewal)) {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "portdrift CA"}, NotBefore: now.Add(-backdating), NotAfter: now.Add(caLife),
			IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		}
		var key crypto.Signer
		if canSign {
			// Keep the subject and key, so that agents with the old CA certificate still trust the server.
			template.RawSubject = ca.Leaf.RawSubject
			template.SubjectKeyId = ca.Leaf.SubjectKeyId
			key, _ = ca.PrivateKey.(crypto.Signer)
		}
		var err error
		if next[caCertKey], next[caKeyKey], err = issue(template, key, nil); err != nil {
			return nil, err
		}
		ca, _ = next.authority()
	}
	if _, validLater := next.serving(serverName, now.Add(servingRenewal)); validNow && validLater {
		return next, nil
	}
	var err error
	next[corev1.TLSCertKey], next[corev1.TLSPrivateKeyKey], err = issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: serverName}, DNSNames: []string{serverName},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(servingLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, nil, &ca)
	return next, err
}

// issue creates a certificate. It generates a key if key is nil, and self-canSign if issuer is nil.
func issue(
	template *x509.Certificate, key crypto.Signer, issuer *tls.Certificate,
) (certPEM, keyPEM []byte, err error) {
	if key == nil {
		if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, nil, err
		}
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), nil
}
