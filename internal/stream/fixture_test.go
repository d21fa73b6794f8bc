package stream

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/test/bufconn"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixture is a server with TLS and token review, and is also its Sink and Reviewer. A valid
// token is a node's name, a slash and any suffix.
type fixture struct {
	t       *testing.T
	dir     string
	address string
	stop    func()

	// pipe is nil on loopback.
	pipe        atomic.Pointer[bufconn.Listener]
	wireBytes   atomic.Int64
	dials       atomic.Int64
	partitioned atomic.Bool

	reports    chan receivedReport
	left       chan string
	heartbeats atomic.Int64
	usage      atomic.Pointer[port.Usage]

	reviewed atomic.Pointer[string]
	revoked  atomic.Pointer[string]
	apiDown  atomic.Bool
	// reviewDelay is how long a review takes, and reviewing counts those in progress.
	reviewDelay, reviewing atomic.Int64
}

type receivedReport struct {
	node     string
	agent    port.Prober
	snapshot *port.Snapshot
}

func (r *fixture) Report(node string, agent port.Prober, snapshot *port.Snapshot) {
	r.reports <- receivedReport{node, agent, snapshot}
}

func (r *fixture) Heartbeat(_ string, _ port.Prober, usage port.Usage) {
	r.usage.Store(&usage)
	r.heartbeats.Add(1)
}

func (r *fixture) Leave(node string, _ port.Prober) { r.left <- node }

type refusal struct{ error }

func (refusal) Refused() bool { return true }

func (r *fixture) Review(ctx context.Context, token string) (string, error) {
	r.reviewing.Add(1)
	defer r.reviewing.Add(-1)
	select {
	case <-time.After(time.Duration(r.reviewDelay.Load())):
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if r.apiDown.Load() {
		return "", errors.New("no API server")
	}
	r.reviewed.Store(&token)
	node, _, ok := strings.Cut(token, "/")
	if revoked := r.revoked.Load(); !ok || revoked != nil && *revoked == token {
		return "", refusal{errors.New("no such token")}
	}
	return node, nil
}

func newFixture(t *testing.T) *fixture {
	r := &fixture{t: t, dir: t.TempDir(), reports: make(chan receivedReport, 4096), left: make(chan string, 4096)}
	r.issueCertificate(ServerName)
	return r
}

// onLoopback serves real sockets.
func onLoopback(t *testing.T) *fixture {
	r, listener := newFixture(t), must(net.Listen("tcp", "127.0.0.1:0"))
	r.address = listener.Addr().String()
	r.serve(listener)
	return r
}

// inMemory serves the same gRPC and TLS through pipes, for tests that use synctest's clock.
func inMemory(t *testing.T) *fixture {
	r := newFixture(t)
	r.address = "pipe"
	r.restart()
	return r
}

func (r *fixture) restart() {
	r.pipe.Store(bufconn.Listen(1 << 16))
	r.serve(r.pipe.Load())
}

func (r *fixture) serve(listener net.Listener) {
	server := &Server{Sink: r, Reviewer: r, Certificate: must(CertificateFiles(r.path("tls.crt"), r.path("tls.key")))}
	r.stop = r.background(func(ctx context.Context) error { return server.Serve(ctx, listener) })
}

func (r *fixture) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			r.t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

func (r *fixture) path(name string) string { return filepath.Join(r.dir, name) }

func (r *fixture) write(name, content string) {
	must(0, os.WriteFile(r.path(name), []byte(content), 0o600))
}

// issueCertificate writes a new certificate that is its own CA.
func (r *fixture) issueCertificate(name string) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	key := must(x509.MarshalPKCS8PrivateKey(private))
	r.write("tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	r.write("tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func (r *fixture) client(node string, s *scanner) *Client {
	r.write(node, node+"/first\n")
	c := &Client{
		Node: node, Scanner: s, Interval: time.Second, Addresses: []string{r.address},
		CAFile: r.path("tls.crt"), TokenFile: r.path(node),
	}
	if r.pipe.Load() != nil {
		c.connect = func(ctx context.Context, _, _ string) (net.Conn, error) {
			r.dials.Add(1)
			conn, err := r.pipe.Load().DialContext(ctx)
			return countingConn{conn, r}, err
		}
	}
	return c
}

// startAgent runs an agent, and waits for its first snapshot.
func (r *fixture) startAgent(node string, s *scanner) receivedReport {
	r.t.Helper()
	r.background(r.client(node, s).Run)
	return r.awaitReport(node)
}

func (r *fixture) awaitReport(node string) receivedReport {
	r.t.Helper()
	for {
		if got := next(r.t, r.reports); got.node == node {
			return got
		}
	}
}

// rawStream opens a stream on which the test plays the agent.
func (r *fixture) rawStream(node, token string) pb.AgentService_ReportClient {
	c := r.client("raw", nil)
	conn := must(grpc.NewClient("passthrough:///"+ServerName, grpc.WithTransportCredentials(must(c.credentials())),
		grpc.WithContextDialer(c.dial), grpc.WithStaticStreamWindowSize(64<<10)))
	r.t.Cleanup(func() { conn.Close() })
	ctx := metadata.AppendToOutgoingContext(r.t.Context(), nodeHeader, node, tokenHeader, token)
	return must(pb.NewAgentServiceClient(conn).Report(ctx))
}

// countingConn counts an agent's bytes, and loses those that it writes while the fixture is partitioned.
type countingConn struct {
	net.Conn
	fixture *fixture
}

func (w countingConn) Read(data []byte) (int, error) {
	n, err := w.Conn.Read(data)
	w.fixture.wireBytes.Add(int64(n))
	return n, err
}

func (w countingConn) Write(data []byte) (int, error) {
	w.fixture.wireBytes.Add(int64(len(data)))
	if w.fixture.partitioned.Load() {
		return len(data), nil
	}
	return w.Conn.Write(data)
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatalf("gave up waiting for a %T", value)
	}
	return value
}

// scanner is a node whose snapshot the test sets.
type scanner struct {
	snapshot atomic.Pointer[port.Snapshot]
	wake     chan struct{}
	probe    func(port.Ranges) port.Probe
}

func newScanner(snapshot *port.Snapshot) *scanner {
	s := &scanner{wake: make(chan struct{}, 1)}
	s.snapshot.Store(snapshot)
	return s
}

func (s *scanner) set(snapshot *port.Snapshot) {
	s.snapshot.Store(snapshot)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

var usage = port.Usage{CPU: 100 * time.Hour, ResidentBytes: 20 << 20, Scan: 200 * time.Microsecond, FailedBinds: 3}

func (s *scanner) Scan() (*port.Snapshot, bool)       { return s.snapshot.Load(), false }
func (s *scanner) Probe(ports port.Ranges) port.Probe { return s.probe(ports) }
func (s *scanner) Wake() <-chan struct{}              { return s.wake }
func (s *scanner) Usage() port.Usage                  { return usage }
