//go:build linux

package host

import (
	"errors"
	"fmt"

	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

// boundSockets finds the TCP sockets that are bound and do not listen, where sock_diag does not
// show them. The zero value is ready, and loads its walker when it is first needed.
type boundSockets struct {
	walker *socket.BoundWalker
	err    error
}

func (b *boundSockets) load() {
	if b.walker == nil && b.err == nil {
		b.walker, b.err = socket.OpenBoundWalker()
	}
}

// onPorts lists them, with the reason why there may be more. hidden says that some of the node's
// servers run outside this pid namespace.
func (b *boundSockets) onPorts(ranges port.Ranges, hidden bool) (entries []socket.Entry, err error) {
	b.load()
	if err = b.err; err == nil {
		entries, err = b.walker.OnPorts(ranges)
	}
	if err == nil && hidden {
		err = errors.New("it does not reach the processes outside this pid namespace")
	}
	if err != nil {
		return entries, fmt.Errorf("on this kernel, TCP sockets that are bound and do not listen take an eBPF walk to find, and %w", err)
	}
	return entries, nil
}

func (b *boundSockets) close() error {
	if b.walker == nil {
		return nil
	}
	return b.walker.Close()
}
