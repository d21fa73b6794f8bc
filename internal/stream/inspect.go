package stream

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// An inspection is the usual stream, with the command in the aggregator's place. It has no TLS and no token: the
// command reaches the agent's Unix socket by an exec in its container, which the API server has authorized.

// InspectSocketVariable is the environment variable that names the socket.
const InspectSocketVariable = "PORTDRIFT_INSPECT_SOCKET"

// inspectedScanner leaves the wake-ups, and the past, to the aggregator's stream.
type inspectedScanner struct{ Scanner }

func (inspectedScanner) Wake() <-chan struct{}   { return nil }
func (inspectedScanner) Adopt([]port.FailedBind) {}

// serveInspections reports to each connection to c.Inspections, until stop is called.
func (c *Client) serveInspections(ctx context.Context, traces *traceQueue) (stop func()) {
	if c.Inspections == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := c.Inspections.Accept()
			if err != nil {
				if ctx.Err() == nil {
					slog.Warn("--inspect can no longer read this agent", "error", err)
				}
				return
			}
			serving.Go(func() { c.reportOn(ctx, conn, traces) })
		}
	})
	return func() {
		cancel()
		c.Inspections.Close()
		serving.Wait()
	}
}

// RunOneInspection reports to the first connection to c.Inspections, and to no aggregator.
func (c *Client) RunOneInspection(ctx context.Context) error {
	defer c.Inspections.Close()
	defer context.AfterFunc(ctx, func() { c.Inspections.Close() })()
	conn, err := c.Inspections.Accept()
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	traces := newTraceQueue(c.Scanner)
	defer traces.close()
	c.reportOn(ctx, conn, traces)
	return nil
}

func (c *Client) reportOn(ctx context.Context, conn net.Conn, traces *traceQueue) {
	defer conn.Close()
	inspection := Client{
		Node: c.Node, Scanner: inspectedScanner{c.Scanner}, Interval: c.Interval, Insecure: true, Addresses: []string{"an inspection"},
		connect: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	_, err := inspection.attempt(ctx, traces)
	slog.Info("an inspection has ended", "reason", status.Convert(err).Message())
}

// Inspect passes to the sink what the agent at the other end of conn reports, as that of the node. It closes conn,
// and returns why it has stopped.
func Inspect(ctx context.Context, conn net.Conn, node string, sink Sink) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer conn.Close()
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(maxMessageBytes), grpc.ForceServerCodecV2(newCountingCodec()), grpc.WaitForHandlers(true))
	defer server.Stop()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	pb.RegisterAgentServiceServer(server, &inspector{server: &Server{Sink: sink, streams: map[string]int{}}, node: node, stop: stop})
	// Serve returns only the listener's error, which is the context's cause.
	_ = server.Serve(&soleListener{conn: conn, done: ctx.Done()})
	return context.Cause(ctx)
}

// inspector serves one stream, for a node that the agent has no say in.
type inspector struct {
	pb.UnimplementedAgentServiceServer
	server *Server
	node   string
	stop   context.CancelCauseFunc
}

// Report implements pb.AgentServiceServer.
func (i *inspector) Report(stream pb.AgentService_ReportServer) error {
	err := i.server.serve(i.node, stream)
	if err != nil {
		i.stop(errors.New(status.Convert(err).Message()))
	}
	i.stop(errors.New("the agent has ended its stream"))
	return err
}

// soleListener accepts one connection, and fails once done is closed.
type soleListener struct {
	conn     net.Conn
	accepted bool
	done     <-chan struct{}
}

func (l *soleListener) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.done
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *soleListener) Close() error   { return nil }
func (l *soleListener) Addr() net.Addr { return l.conn.LocalAddr() }
