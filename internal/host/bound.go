//go:build linux

package host

import (
	"errors"
	"fmt"

	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

// boundSockets finds the TCP sockets that are bound and do not listen, where sock_diag does not
// show them. The zero value is ready, and loads its iterator when it is first needed.
type boundSockets struct {
	iterator *socket.BoundIterator
	err      error
}

func (b *boundSockets) load() {
	if b.iterator == nil && b.err == nil {
		b.iterator, b.err = socket.OpenBoundIterator()
	}
}

// list returns the bound sockets on some ports. The error says why the list may be incomplete.
// hasHiddenProcesses is true if some of the node's servers run outside this pid namespace.
func (b *boundSockets) list(ranges port.Ranges, hasHiddenProcesses bool) (entries []socket.Entry, err error) {
	b.load()
	err = b.err
	if err == nil {
		entries, err = b.iterator.OnPorts(ranges)
	}
	if err == nil && hasHiddenProcesses {
		err = errors.New("it does not reach the processes outside this pid namespace")
	}
	if err != nil {
		return entries, fmt.Errorf("on this kernel, TCP sockets that are bound and do not listen "+
			"take an eBPF walk to find, and %w", err)
	}
	return entries, nil
}

func (b *boundSockets) close() error {
	if b.iterator == nil {
		return nil
	}
	return b.iterator.Close()
}
