package stream

import (
	"cmp"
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
	earlier    atomic.Pointer[[]port.FailedBind]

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

func (f *fixture) Report(node string, agent port.Prober, snapshot *port.Snapshot) {
	f.reports <- receivedReport{node, agent, snapshot}
}

func (f *fixture) Heartbeat(_ string, _ port.Prober, usage port.Usage) {
	f.usage.Store(&usage)
	f.heartbeats.Add(1)
}

func (f *fixture) FailedBinds(string) []port.FailedBind {
	return *cmp.Or(f.earlier.Load(), new([]port.FailedBind))
}

func (f *fixture) Leave(node string, _ port.Prober) { f.left <- node }

type refusal struct{ error }

func (refusal) Refused() bool { return true }

func (f *fixture) Review(ctx context.Context, token string) (string, error) {
	f.reviewing.Add(1)
	defer f.reviewing.Add(-1)
	select {
	case <-time.After(time.Duration(f.reviewDelay.Load())):
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if f.apiDown.Load() {
		return "", errors.New("no API server")
	}
	f.reviewed.Store(&token)
	node, _, ok := strings.Cut(token, "/")
	if revoked := f.revoked.Load(); !ok || revoked != nil && *revoked == token {
		return "", refusal{errors.New("no such token")}
	}
	return node, nil
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, dir: t.TempDir(), reports: make(chan receivedReport, 4096), left: make(chan string, 4096)}
	f.issueCertificate(ServerName)
	return f
}

// onLoopback serves real sockets.
func onLoopback(t *testing.T) *fixture {
	f, listener := newFixture(t), must(net.Listen("tcp", "127.0.0.1:0"))
	f.address = listener.Addr().String()
	f.serve(listener)
	return f
}

// inMemory serves the same gRPC and TLS through pipes, for tests that use synctest's clock.
func inMemory(t *testing.T) *fixture {
	f := newFixture(t)
	f.address = "pipe"
	f.restart()
	return f
}

func (f *fixture) restart() {
	f.pipe.Store(bufconn.Listen(1 << 16))
	f.serve(f.pipe.Load())
}

func (f *fixture) serve(listener net.Listener) {
	server := &Server{Sink: f, Reviewer: f, Certificate: must(CertificateFiles(f.path("tls.crt"), f.path("tls.key")))}
	f.stop = f.background(func(ctx context.Context) error { return server.Serve(ctx, listener) })
}

func (f *fixture) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			f.t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) write(name, content string) {
	must(0, os.WriteFile(f.path(name), []byte(content), 0o600))
}

// issueCertificate writes a new certificate that is its own CA.
func (f *fixture) issueCertificate(name string) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	key := must(x509.MarshalPKCS8PrivateKey(private))
	f.write("tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	f.write("tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func (f *fixture) client(node string, s *scanner) *Client {
	f.write(node, node+"/first\n")
	c := &Client{
		Node: node, Scanner: s, Interval: time.Second, Addresses: []string{f.address},
		CAFile: f.path("tls.crt"), TokenFile: f.path(node),
	}
	if f.pipe.Load() != nil {
		c.connect = func(ctx context.Context, _, _ string) (net.Conn, error) {
			f.dials.Add(1)
			conn, err := f.pipe.Load().DialContext(ctx)
			return countingConn{conn, f}, err
		}
	}
	return c
}

// startAgent runs an agent, and waits for its first snapshot.
func (f *fixture) startAgent(node string, s *scanner) receivedReport {
	f.t.Helper()
	f.background(f.client(node, s).Run)
	return f.awaitReport(node)
}

func (f *fixture) awaitReport(node string) receivedReport {
	f.t.Helper()
	for {
		if got := next(f.t, f.reports); got.node == node {
			return got
		}
	}
}

// rawStream opens a stream on which the test plays the agent.
func (f *fixture) rawStream(node, token string) pb.AgentService_ReportClient {
	c := f.client("raw", nil)
	conn := must(grpc.NewClient("passthrough:///"+ServerName, grpc.WithTransportCredentials(must(c.credentials())),
		grpc.WithContextDialer(c.dial), grpc.WithStaticStreamWindowSize(64<<10)))
	f.t.Cleanup(func() { conn.Close() })
	ctx := metadata.AppendToOutgoingContext(f.t.Context(), nodeHeader, node, tokenHeader, token)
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
	adopted  atomic.Pointer[[]port.FailedBind]
	probe    func(port.Ranges) port.Probe
	trace    func(context.Context, port.TraceRequest) port.Trace
	// traced is the CPU time of its traces, which is all of their time unless it is starved.
	traced  atomic.Int64
	starved bool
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
func (s *scanner) Adopt(failures []port.FailedBind)   { s.adopted.Store(&failures) }

func (s *scanner) Usage() port.Usage {
	used := usage
	used.CPU += time.Duration(s.traced.Load())
	return used
}

func (s *scanner) Trace(ctx context.Context, request port.TraceRequest) port.Trace {
	began := time.Now()
	trace := s.trace(ctx, request)
	if !s.starved {
		s.traced.Add(int64(time.Since(began)))
	}
	return trace
}
