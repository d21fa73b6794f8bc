//go:build linux

package socket

import (
	"cmp"
	"context"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/wire"
	"github.com/portdrift/portdrift/internal/model/port"
)

// ThreadListeners visits one protocol's listeners in the network namespace of the calling thread. Unlike a Reader it
// never falls back on /proc/net, which shows the namespace of the main thread.
func ThreadListeners(ctx context.Context, protocol port.Protocol, visit func(Entry)) error {
	if protocol == port.SCTP && unix.Access(sctpEndpoints, unix.F_OK) != nil {
		return nil // Asking would load SCTP.
	}
	conn, err := wire.Dial(unix.NETLINK_SOCK_DIAG, 0)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, q := range listenerQueries() {
		if q.protocol == protocol {
			return q.dumpListeners(ctx, conn, visit)
		}
	}
	return nil
}

func (q query) dumpListeners(ctx context.Context, conn *wire.Conn, visit func(Entry)) error {
	for _, request := range q.requests {
		var failure error
		err := conn.ExchangeWhile(request, func(message []byte) bool {
			entry, ok := decode(q.protocol, message)
			if !ok {
				failure = wire.ErrMalformed
				return false
			}
			if entry.State == port.Listen {
				eachAddress(entry, message[messageSize:], visit)
			}
			failure = ctx.Err()
			return failure == nil
		})
		if err := cmp.Or(err, failure); err != nil {
			return err
		}
	}
	return nil
}
