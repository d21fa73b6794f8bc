package stream

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// maxStreamsPerNode leaves room for a rollout, and for streams that a partition has left half open.
const maxStreamsPerNode = 8

// Fleet is told what the agents say. The Prober stands for one stream.
type Fleet interface {
	Report(node string, agent port.Prober, snapshot *port.Snapshot)
	Heartbeat(node string, agent port.Prober, usage port.Usage)
	Leave(node string, agent port.Prober)
}

// Server is the aggregator's end.
type Server struct {
	pb.UnimplementedAgentServiceServer
	Fleet Fleet
	// Certificate and Reviewer are both nil for a server without security, which serves only loopback.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Reviewer    Reviewer

	mu      sync.Mutex
	streams map[string]int
	// complaints keeps refused agents from flooding the log.
	complaints *rate.Limiter
}

// Serve accepts agents until the context ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	s.streams, s.complaints = map[string]int{}, rate.NewLimiter(1, 20)
	// Small, fixed buffers and windows: there are thousands of streams, and nearly all are idle.
	options := []grpc.ServerOption{
		grpc.ReadBufferSize(0), grpc.WriteBufferSize(4 << 10), grpc.HeaderTableSize(0),
		grpc.StaticStreamWindowSize(64 << 10), grpc.StaticConnWindowSize(64 << 10),
		grpc.MaxRecvMsgSize(maxMessageBytes), grpc.MaxHeaderListSize(16 << 10), grpc.MaxConcurrentStreams(1),
		grpc.ConnectionTimeout(acceptTimeout), grpc.ForceServerCodecV2(newCountingCodec()), grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: acceptTimeout, Time: time.Minute, Timeout: 30 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: heartbeatEvery}),
	}
	if s.Certificate != nil && s.Reviewer != nil {
		config := &tls.Config{GetCertificate: s.Certificate, MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true}
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	} else if err := RequireLoopback(listener.Addr().String()); err != nil {
		return errors.Join(errors.New("refusing to serve agents without TLS and tokens"), err, listener.Close())
	}
	server := grpc.NewServer(options...)
	pb.RegisterAgentServiceServer(server, s)
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// Report implements the service.
func (s *Server) Report(stream pb.AgentService_ReportServer) error {
	node, err := s.admit(stream.Context())
	if err == nil {
		err = s.serve(node, stream)
	}
	if err != nil && status.Code(err) != codes.Canceled && s.complaints.Allow() {
		slog.Warn("refused an agent", "node", node, "error", status.Convert(err).Message())
	}
	return err
}

func (s *Server) count(node string, change int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streams[node] += change; s.streams[node] == 0 {
		delete(s.streams, node)
	}
	return s.streams[node]
}

func (s *Server) serve(node string, stream pb.AgentService_ReportServer) error {
	defer s.count(node, -1)
	if s.count(node, 1) > maxStreamsPerNode {
		return status.Errorf(codes.ResourceExhausted, "the node has %d streams already", maxStreamsPerNode)
	}
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	agent := &remote{stream: stream}
	defer s.Fleet.Leave(node, agent)
	pass := newPass(s.Reviewer, node)
	allowance := rate.NewLimiter(sendRate*tolerance, sendBurst*tolerance)
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := pass.renew(agent, request.GetToken()); err != nil {
			return err
		}
		if err := s.take(node, agent, request, allowance); err != nil {
			return err
		}
	}
}

// take passes one message on. Only an answer that was waited for is free of the allowance.
func (s *Server) take(node string, agent *remote, request *pb.ReportRequest, allowance *rate.Limiter) error {
	if result := request.GetProbeResult(); result != nil {
		if answered, err := agent.answer(result); err != nil {
			return status.Errorf(codes.InvalidArgument, "bad probe result: %v", err)
		} else if answered {
			return nil
		}
	}
	if !allowance.AllowN(time.Now(), cost(request)) {
		return status.Error(codes.ResourceExhausted, "the agent sends too much")
	}
	switch message := request.GetMessage().(type) {
	case *pb.ReportRequest_Snapshot:
		snapshot, err := decodeSnapshot(message.Snapshot)
		if err != nil {
			return status.Errorf(codes.InvalidArgument, "bad snapshot: %v", err)
		}
		s.Fleet.Report(node, agent, snapshot)
	case *pb.ReportRequest_Heartbeat:
		s.Fleet.Heartbeat(node, agent, decodeUsage(message.Heartbeat))
	}
	return nil
}
