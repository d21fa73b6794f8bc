//go:build scale && linux

package scale

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/stream"
)

// agent is the real client of the stream, with a simulated node as its scanner.
type agent struct {
	node int
	// pods are those of the DaemonSets.
	pods     []*corev1.Pod
	client   stream.Client
	snapshot atomic.Pointer[port.Snapshot]
	wake     chan struct{}
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

func (c *cluster) newAgent(node int, pods []*corev1.Pod) *agent {
	a := &agent{node: node, pods: pods, wake: make(chan struct{}, 1), cancel: func() {}}
	// Each change triggers a scan, so the interval can be long. Heartbeats have their own.
	a.client = stream.Client{
		Node: nodeName(node), Scanner: a, Interval: time.Minute, Addresses: []string{c.address},
		CAFile:    filepath.Join(c.dir, "tls.crt"),
		TokenFile: writeFile(c.dir, nodeName(node), []byte(c.api.token(pods[0]))),
	}
	a.setExtraSockets()
	return a
}

// setExtraSockets replaces the node's snapshot with a healthy one, plus these sockets.
func (a *agent) setExtraSockets(extra ...port.Socket) {
	a.snapshot.Store(newSnapshot(a.node, a.pods, extra...))
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *agent) Scan() (*port.Snapshot, bool) { return a.snapshot.Load(), false }
func (a *agent) Adopt([]port.FailedBind)      {}
func (a *agent) Wake() <-chan struct{}        { return a.wake }

func (a *agent) Usage() port.Usage {
	return port.Usage{
		CPU:           time.Duration(a.node+1) * 1234567 * time.Microsecond,
		ResidentBytes: 20 << 20,
		Scan:          200 * time.Microsecond,
	}
}

func (a *agent) Probe(ports port.Ranges) (probe port.Probe) {
	for _, s := range a.snapshot.Load().Sockets {
		if ports.Contains(s.Port) {
			probe.Sockets = append(probe.Sockets, s)
		}
	}
	return probe
}

func (a *agent) Trace(context.Context, port.TraceRequest) port.Trace { return port.Trace{} }

func (a *agent) start() {
	ctx, cancel := context.WithCancel(context.Background())
	a.cancel = cancel
	a.running.Go(func() { mustSucceed(a.client.Run(ctx)) })
}

func (a *agent) stop() {
	a.cancel()
	a.running.Wait()
}

func (c *cluster) startAgents() {
	for _, a := range c.agents {
		a.start()
	}
}

func (c *cluster) stopAgents() { inParallel(len(c.agents), func(node int) { c.agents[node].stop() }) }

// issueCertificate uses the kind of key that the aggregator would make for itself.
func issueCertificate(dir string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		DNSNames:  []string{stream.ServerName},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().AddDate(0, 0, 1),
	}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	privateKey := must(x509.MarshalPKCS8PrivateKey(key))
	writeFile(dir, "tls.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	writeFile(dir, "tls.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateKey}))
}
