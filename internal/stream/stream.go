// Package stream is both ends of the gRPC stream between an agent and the aggregator. No other
// package uses the wire format.
package stream

import (
	"fmt"
	"net"
	"net/netip"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"
)

// ServerName is what agents verify, whichever address they dial.
const ServerName = "portdrift-aggregator"

const (
	tokenHeader = "authorization"
	bearer      = "Bearer "
	nodeHeader  = "portdrift-node"
	// takesHeader lists what an aggregator understands, beyond what the first release did.
	takesHeader                         = "portdrift-takes"
	takesBlocks, takesTraces, takesSelf = "blocks", "traces", "self"

	heartbeatInterval = 10 * time.Second
	// maxMessageBytes has room for a snapshot at all of the limits in package port, with the
	// longest names that a kernel allows. Its cost must not exceed sendBurst.
	maxMessageBytes = 6 << 20
)

// An agent limits its messages, other than the results of probes and traces, to this rate. The aggregator
// ends a stream that exceeds serverRateFactor times the rate.
const (
	sendRate         = rate.Limit(20)
	sendBurst        = 100
	serverRateFactor = 3
)

// cost is what a message counts against the rate limit: one, and one more for each 64 KiB.
func cost(message proto.Message) int { return 1 + proto.Size(message)>>16 }

// RequireLoopback returns an error unless the address can only be reached from this machine.
func RequireLoopback(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	if addr, err := netip.ParseAddr(host); host == "localhost" || err == nil && addr.IsLoopback() {
		return nil
	}
	return fmt.Errorf("%q is not a loopback address", address)
}
