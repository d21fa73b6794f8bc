package stream

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

func TestStreamIsReviewedHourly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		r.startAgent("node1", newScanner(sample("x")))
		after := func(wait time.Duration, token string, left int) {
			t.Helper()
			time.Sleep(wait)
			if *r.reviewed.Load() != token || len(r.left) != left {
				t.Fatalf("last reviewed %s and %d streams ended, want %s and %d", *r.reviewed.Load(), len(r.left), token, left)
			}
		}
		r.write("node1", "node1/second")
		after(30*time.Minute, "node1/first", 0)
		after(31*time.Minute, "node1/second", 0)

		r.apiDown.Store(true)
		r.write("node1", "node1/third")
		after(2*time.Hour, "node1/second", 0)
		r.apiDown.Store(false)
		after(2*time.Minute, "node1/third", 0)

		r.revoked.Store(new("node1/third"))
		after(61*time.Minute, "node1/third", 1)
		r.write("node1", "node1/fourth")
		r.awaitReport("node1")

		r.write("node1", "node2/first")
		after(61*time.Minute, "node2/first", 2)
	})
}

// A probe result keeps a snapshot fresh as a heartbeat does, so neither is accepted once the token is overdue.
func TestStreamThatNeverRenewsEnds(t *testing.T) {
	for _, answersProbes := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := inMemory(t)
			stream := r.rawStream("node1", bearer+"node1/x")
			must(0, stream.Send(snapshotRequest(func(*pb.Snapshot) {})))
			agent := r.awaitReport("node1").agent
			for id := uint64(1); id < 4*65 && len(r.left) == 0; id++ {
				message := &pb.ReportRequest{Message: &pb.ReportRequest_Heartbeat{}}
				if answersProbes {
					go func() { _, _ = agent.Probe(t.Context(), port.Ranges{port.One(53)}) }()
					message.Message = &pb.ReportRequest_ProbeResult{ProbeResult: &pb.ProbeResult{Id: id}}
				}
				time.Sleep(15 * time.Second)
				_ = stream.Send(message)
				synctest.Wait()
			}
			wantEnd(t, stream, codes.Unauthenticated, "did not renew")
		})
	}
}

func TestHangingReviewDoesNotDelayMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := inMemory(t), newScanner(sample("x"))
		s.probe = func(port.Ranges) port.Probe { return port.Probe{} }
		agent := r.startAgent("node1", s).agent
		r.reviewDelay.Store(int64(24 * time.Hour))
		for r.reviewing.Load() == 0 {
			time.Sleep(time.Second)
		}
		heartbeats := r.heartbeats.Load()
		s.set(sample("y"))
		must(agent.Probe(t.Context(), port.Ranges{port.One(53)}))
		time.Sleep(2 * heartbeatInterval)
		heartbeats = r.heartbeats.Load() - heartbeats
		if r.reviewing.Load() != 1 || len(r.reports) != 1 || heartbeats != 2 {
			t.Fatalf("got %d snapshots and %d heartbeats during %d reviews, want 1 and 2 during 1",
				len(r.reports), heartbeats, r.reviewing.Load())
		}

		// The reviews time out, and are retried until one succeeds.
		r.write("node1", "node1/second")
		time.Sleep(10 * time.Minute)
		r.reviewDelay.Store(0)
		time.Sleep(2 * time.Minute)
		if *r.reviewed.Load() != "node1/second" || len(r.left) > 0 {
			t.Errorf("last reviewed %s, and %d streams ended", *r.reviewed.Load(), len(r.left))
		}
	})
}

func TestSlowRefusalEndsTheStream(t *testing.T) {
	for name, heartbeats := range map[string]int64{"idle": 0, "busy": 5} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := inMemory(t)
				stream := r.rawStream("node1", bearer+"node1/x")
				must(stream.Header())
				r.reviewDelay.Store(int64(20 * time.Second))
				time.Sleep(reviewInterval)
				heartbeat := &pb.ReportRequest{Message: &pb.ReportRequest_Heartbeat{}}
				must(0, stream.Send(heartbeat))
				if must(stream.Recv()).GetTokenRequest() == nil {
					t.Fatal("the server did not request a token")
				}
				must(0, stream.Send(&pb.ReportRequest{Message: &pb.ReportRequest_Token{Token: "revoked"}}))
				for range heartbeats {
					// A token that was not requested must not replace the one under review.
					must(0, stream.Send(&pb.ReportRequest{Message: &pb.ReportRequest_Token{Token: "node1/x"}}))
					must(0, stream.Send(heartbeat))
					time.Sleep(time.Second)
				}
				wantEnd(t, stream, codes.Unauthenticated, "no such token")
				if len(r.left) != 1 || r.heartbeats.Load() != 1+heartbeats {
					t.Errorf("%d streams ended, after %d heartbeats", len(r.left), r.heartbeats.Load())
				}
			})
		})
	}
}

func TestCertificateRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		r.startAgent("before", newScanner(sample("x")))
		r.issueCertificate(ServerName)
		r.startAgent("after", newScanner(sample("x")))
		r.write("tls.key", "half written")
		time.Sleep(time.Minute)
		r.startAgent("meanwhile", newScanner(sample("x")))
		if len(r.left) > 0 {
			t.Errorf("%s lost its stream", <-r.left)
		}

		// The first agent started with the old CA.
		r.stop()
		r.issueCertificate(ServerName)
		r.restart()
		r.awaitReport("before")

		r.issueCertificate("someone-else")
		if _, err := CertificateFiles(r.path("tls.crt"), r.path("tls.key")); err == nil {
			t.Error("took a certificate that no agent would accept")
		}
	})
}
