package stream

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// CertificateFiles returns a function for Server.Certificate that reloads the files at most once a
// second. While they are unreadable or do not match, the last good pair stays in use.
func CertificateFiles(certFile, keyFile string) (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	load := func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err == nil {
			err = pair.Leaf.VerifyHostname(ServerName)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", certFile, err)
		}
		return &pair, nil
	}
	current, err := load()
	var mu sync.Mutex
	loaded := time.Now()
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loaded) > time.Second {
			loaded = time.Now()
			if next, err := load(); err != nil {
				slog.Warn("keeping the last good certificate", "error", err)
			} else {
				current = next
			}
		}
		return current, nil
	}, err
}
