package stream

import (
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestReconnects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		first := r.startAgent("node1", newScanner(sample("x")))
		r.stop()
		next(t, r.left)
		time.Sleep(10 * time.Minute)
		if dials := r.dials.Load(); dials > 250 {
			t.Errorf("dialled %d times in ten minutes", dials)
		}
		r.restart()
		time.Sleep(maxBackoff)
		if len(r.reports) != 1 || (<-r.reports).agent == first.agent {
			t.Fatal("no snapshot came on a new stream")
		}

		r.partitioned.Store(true)
		time.Sleep(2 * time.Minute)
		if len(r.left) != 1 {
			t.Error("the aggregator keeps the stream of a partitioned node")
		}
		r.partitioned.Store(false)
		r.awaitReport("node1")
	})
}

func TestTriesEachAddress(t *testing.T) {
	r := onLoopback(t)
	closed := must(net.Listen("tcp", "127.0.0.1:0"))
	closed.Close()
	c := r.client("node1", newScanner(sample("x")))
	c.Addresses = []string{closed.Addr().String(), r.address}
	r.background(c.Run)
	r.awaitReport("node1")
}

func TestGivesUpOnAnUntrustedServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		c := r.client("node1", newScanner(sample("x")))
		c.CAFile, c.GiveUp = newFixture(t).path("tls.crt"), time.Minute
		err := c.Run(t.Context())
		if err == nil || !strings.Contains(err.Error(), "certificate") || r.reviewed.Load() != nil {
			t.Errorf("got %v, and the server saw the token %v", err, r.reviewed.Load())
		}
	})
}

func TestIdleStreamIsQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		r.startAgent("node1", newScanner(sample("x")))
		before := r.wireBytes.Load()
		time.Sleep(time.Hour + time.Second)
		perSecond := float64(r.wireBytes.Load()-before) / 3600
		t.Logf("%.1f bytes a second, both ways, with HTTP/2 and TLS framing", perSecond)
		if perSecond >= 50 || len(r.reports) > 0 || r.heartbeats.Load() != 361 {
			t.Errorf("got %d snapshots and %d heartbeats", len(r.reports), r.heartbeats.Load())
		}
	})
}

func TestBusyNodeStaysWithinTheRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := inMemory(t), newScanner(sample("x"))
		r.startAgent("node1", s)
		for i := range 5000 {
			s.set(sample(strconv.Itoa(i)))
			time.Sleep(2 * time.Millisecond)
		}
		time.Sleep(time.Second)
		var last receivedReport
		for len(r.reports) > 0 {
			last = <-r.reports
		}
		if name := last.snapshot.Sockets[0].Device; name != "4999" || len(r.left) > 0 {
			t.Errorf("the last snapshot is number %s, and %d streams ended", name, len(r.left))
		}
	})
}
