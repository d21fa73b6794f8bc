package main

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/kube/auth"
	"github.com/portdrift/portdrift/internal/server/admission"
	"github.com/portdrift/portdrift/internal/stream"
)

// reviewObjects serves the admission webhook, if it has a configuration.
func (a *aggregator) reviewObjects(ctx context.Context, client *kube.Client) error {
	if a.admissionConfiguration == "" {
		return nil
	}
	identity, err := auth.NewWebhook(client, a.admissionConfiguration, stream.ServerName+"."+a.namespace+".svc")
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", a.admissionAddress)
	if err != nil {
		return err
	}
	slog.Info("reviewing objects", "address", listener.Addr().String(), "mode", a.admissionMode)
	webhook := admission.New(a.core.View, admission.Options{Mode: admission.Mode(a.admissionMode), Namespace: a.namespace})
	a.collectors = append(a.collectors, webhook)
	mux := http.NewServeMux()
	mux.Handle("POST /v1/admission", a.whenReady(webhook))
	server := newServer(mux)
	server.ReadTimeout = 5 * time.Second
	secured := tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{identity.Certificate}, MinVersion: tls.VersionTLS13})
	a.group.Go(func() error { return serve(ctx, secured, server) })
	a.spawn(ctx, identity.Run)
	return nil
}
