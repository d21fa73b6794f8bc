package stream

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

func TestStreamIsReviewedHourly(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		f := inMemory(t)
		f.startAgent("node1", newScanner(sample("x")))
		after := func(wait time.Duration, token string, left int) {
			t.Helper()
			time.Sleep(wait)
			if *f.reviewed.Load() != token || len(f.left) != left {
				t.Fatalf("last reviewed %s and %d streams ended, want %s and %d", *f.reviewed.Load(), len(f.left), token, left)
			}
		}
		f.write("node1", "node1/second")
		after(30*time.Minute, "node1/first", 0)
		after(31*time.Minute, "node1/second", 0)

		f.apiDown.Store(true)
		f.write("node1", "node1/third")
		after(2*time.Hour, "node1/second", 0)
		f.apiDown.Store(false)
		after(2*time.Minute, "node1/third", 0)

		f.revoked.Store(new("node1/third"))
		after(61*time.Minute, "node1/third", 1)
		f.write("node1", "node1/fourth")
		f.awaitReport("node1")

		f.write("node1", "node2/first")
		after(61*time.Minute, "node2/first", 2)
	})
}

// A probe result keeps a snapshot fresh as a heartbeat does, so neither is accepted once the token is overdue.
func TestStreamThatNeverRenewsEnds(t *testing.T) {
	for _, answersProbes := range []bool{false, true} {
		testenv.FakeClock(t, func(t *testing.T) {
			f := inMemory(t)
			stream := f.rawStream("node1", bearer+"node1/x")
			must(0, stream.Send(snapshotRequest(func(*pb.Snapshot) {})))
			agent := f.awaitReport("node1").agent
			for id := uint64(1); id < 4*65 && len(f.left) == 0; id++ {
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
	testenv.FakeClock(t, func(t *testing.T) {
		f, s := inMemory(t), newScanner(sample("x"))
		s.probe = func(port.Ranges) port.Probe { return port.Probe{} }
		agent := f.startAgent("node1", s).agent
		f.reviewDelay.Store(int64(24 * time.Hour))
		for f.reviewing.Load() == 0 {
			time.Sleep(time.Second)
		}
		heartbeats := f.heartbeats.Load()
		s.set(sample("y"))
		must(agent.Probe(t.Context(), port.Ranges{port.One(53)}))
		time.Sleep(2 * heartbeatInterval)
		heartbeats = f.heartbeats.Load() - heartbeats
		if f.reviewing.Load() != 1 || len(f.reports) != 1 || heartbeats != 2 {
			t.Fatalf("got %d snapshots and %d heartbeats during %d reviews, want 1 and 2 during 1",
				len(f.reports), heartbeats, f.reviewing.Load())
		}

		// The reviews time out, and are retried until one succeeds.
		f.write("node1", "node1/second")
		time.Sleep(10 * time.Minute)
		f.reviewDelay.Store(0)
		time.Sleep(2 * time.Minute)
		if *f.reviewed.Load() != "node1/second" || len(f.left) > 0 {
			t.Errorf("last reviewed %s, and %d streams ended", *f.reviewed.Load(), len(f.left))
		}
	})
}

func TestSlowRefusalEndsTheStream(t *testing.T) {
	for name, heartbeats := range map[string]int64{"idle": 0, "busy": 5} {
		t.Run(name, func(t *testing.T) {
			testenv.FakeClock(t, func(t *testing.T) {
				f := inMemory(t)
				stream := f.rawStream("node1", bearer+"node1/x")
				must(stream.Header())
				f.reviewDelay.Store(int64(20 * time.Second))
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
				if len(f.left) != 1 || f.heartbeats.Load() != 1+heartbeats {
					t.Errorf("%d streams ended, after %d heartbeats", len(f.left), f.heartbeats.Load())
				}
			})
		})
	}
}

func TestCertificateRotation(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		f := inMemory(t)
		f.startAgent("before", newScanner(sample("x")))
		f.issueCertificate(ServerName)
		f.startAgent("after", newScanner(sample("x")))
		f.write("tls.key", "half written")
		time.Sleep(time.Minute)
		f.startAgent("meanwhile", newScanner(sample("x")))
		if len(f.left) > 0 {
			t.Errorf("%s lost its stream", <-f.left)
		}

		// The first agent started with the old CA.
		f.stop()
		f.issueCertificate(ServerName)
		f.restart()
		f.awaitReport("before")

		f.issueCertificate("someone-else")
		if _, err := CertificateFiles(f.path("tls.crt"), f.path("tls.key")); err == nil {
			t.Error("took a certificate that no agent would accept")
		}
	})
}
