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
		r.join("node1", newScanner(sample("x")))
		after := func(wait time.Duration, token string, left int) {
			t.Helper()
			if time.Sleep(wait); *r.reviewed.Load() != token || len(r.left) != left {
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
		r.reportOf("node1")

		r.write("node1", "node2/first")
		after(61*time.Minute, "node2/first", 2)
	})
}

// An answered probe vouches for the snapshot as a heartbeat does, so neither may outlast the token.
func TestStreamThatNeverRenewsEnds(t *testing.T) {
	for _, answersProbes := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := inMemory(t)
			stream := r.raw("node1", bearer+"node1/x")
			must(0, stream.Send(edited(func(*pb.Snapshot) {})))
			agent := r.reportOf("node1").agent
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

func TestCertificateRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		r.join("before", newScanner(sample("x")))
		r.issue(ServerName)
		r.join("after", newScanner(sample("x")))
		r.write("tls.key", "half written")
		time.Sleep(time.Minute)
		r.join("meanwhile", newScanner(sample("x")))
		if len(r.left) > 0 {
			t.Errorf("%s lost its stream", <-r.left)
		}

		// The first agent started with the old CA.
		r.stop()
		r.issue(ServerName)
		r.restart()
		r.reportOf("before")

		r.issue("someone-else")
		if _, err := CertificateFiles(r.path("tls.crt"), r.path("tls.key")); err == nil {
			t.Error("took a certificate that no agent would accept")
		}
	})
}
