package api

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/server"
	"github.com/portdrift/portdrift/internal/server/findings"
	"github.com/portdrift/portdrift/internal/server/state"
	"github.com/portdrift/portdrift/internal/testenv"
)

// serveInMemory is serve for a fake clock. Its connections have deadlines, and buffers of 1 KiB.
func serveInMemory(t *testing.T, handler http.Handler) *Client {
	listener, httpServer := bufconn.Listen(1<<10), &http.Server{Handler: handler}
	go func() { _ = httpServer.Serve(listener) }()
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return listener.DialContext(ctx) }}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		_ = httpServer.Close()
		// The server lingers over a connection whose request it has not read in full.
		time.Sleep(time.Minute)
	})
	return &Client{URL: "http://localhost", HTTP: &http.Client{Transport: transport}}
}

type frozenAgent struct{}

func (frozenAgent) Probe(ctx context.Context, _ port.Ranges) (port.Probe, error) {
	<-ctx.Done()
	return port.Probe{}, ctx.Err()
}

func TestAFrozenAgentHoldsUpNoOtherQuestion(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		const probeTimeout = 3 * time.Second
		core := server.New(state.Options{}, findings.Options{})
		core.Load(object.Set{Nodes: []*object.Node{{Name: "a"}}})
		core.Report("a", frozenAgent{}, &port.Snapshot{Read: port.NodeSources()})
		c, began := serveInMemory(t, Handler(core)), time.Now()
		var callers sync.WaitGroup
		timesOut := func(coverage report.Coverage, err error) {
			if err != nil || !coverage.Lacks(port.SourceSockets) || time.Since(began) != probeTimeout {
				t.Errorf("got %v, %v after %s", coverage, err, time.Since(began))
			}
		}
		check := query.Check{Workloads: []*object.Workload{{
			Ref: object.Ref{Kind: object.KindDaemonSet, Name: "x"}, Claims: []port.Claim{{Key: port.Key{Protocol: port.TCP, Port: 80}}},
		}}}
		for i := range uint16(50) {
			callers.Go(func() {
				why, err := c.Why(t.Context(), query.Why{Places: []query.Place{{Port: 1 + i}}})
				timesOut(why.Coverage, err)
			})
			callers.Go(func() {
				free, err := c.Free(t.Context(), query.Free{Count: 1})
				timesOut(free.Coverage, err)
			})
			callers.Go(func() {
				checked, err := c.Check(t.Context(), check)
				timesOut(checked.Coverage, err)
			})
		}
		synctest.Wait()
		if _, err := c.Drift(t.Context(), query.Drift{}); err != nil || time.Since(began) > 0 {
			t.Errorf("drift got %v after %s", err, time.Since(began))
		}
		callers.Wait()
	})
}

// stallingBody gives so many spaces, counts them, and then nothing more until its context ends.
type stallingBody struct {
	done <-chan struct{}
	left int
	sent *atomic.Int64
}

func (b *stallingBody) Read(p []byte) (int, error) {
	if b.left == 0 {
		<-b.done
		return 0, io.ErrUnexpectedEOF
	}
	n := copy(p, strings.Repeat(" ", min(b.left, len(p))))
	b.left -= n
	b.sent.Add(int64(n))
	return n, nil
}

// stall starts requests that declare a length, or -1 for none, and stop short of it. It returns the bytes sent.
func stall(t *testing.T, c *Client, requests int, declared int64, after int) int64 {
	var sent atomic.Int64
	for range requests {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.URL+checkPath, &stallingBody{t.Context().Done(), after, &sent})
		if err != nil {
			t.Fatal(err)
		}
		request.ContentLength = declared
		go func() {
			if response, err := c.HTTP.Do(request); err == nil {
				response.Body.Close()
			}
		}()
	}
	synctest.Wait()
	return sent.Load()
}

func TestStalledBodiesHoldUpNoOne(t *testing.T) {
	const small, medium, large = 100, 200 << 10, 2 << 20
	for name, test := range map[string]struct {
		requests      int
		declared      int64
		after, honest int
		wait          time.Duration
	}{
		"small ones":                      {50, 100, 1, small, 0},
		"large ones that hardly begin":    {50, maxBodyBytes, 1, large, 0},
		"large ones, beside a small one":  {50, maxBodyBytes, large, small, 0},
		"large ones, beside a medium one": {50, maxBodyBytes, large, medium, 0},
		"ones of no declared length":      {50, -1, large, medium, 0},
		"large ones, beside a large one":  {4, maxBodyBytes, medium, large, 5 * time.Second},
	} {
		testenv.FakeClock(t, func(t *testing.T) {
			c, began := serveInMemory(t, Handler(echo{})), time.Now()
			// Four may be read in full, and of each other one only the start.
			if sent := stall(t, c, test.requests, test.declared, test.after); sent > 4*large+50*128<<10 {
				t.Errorf("%s: %d bytes were taken", name, sent)
			}
			_, err := c.Drift(t.Context(), query.Drift{Scope: query.Scope{Selector: strings.Repeat("x", test.honest)}})
			if err != nil || time.Since(began) != test.wait {
				t.Errorf("%s: got %v after %s", name, err, time.Since(began))
			}
		})
	}
}
