//go:build !linux

package host

import (
	"context"
	"errors"
	"runtime"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Scanner reads a node. None can be made on this system; its methods let callers compile.
type Scanner struct{}

// New fails, since only Linux can be read.
func New(Options) (*Scanner, error) {
	return nil, errors.New("reading this machine's ports needs Linux, not " + runtime.GOOS)
}

// Scan reads nothing.
func (*Scanner) Scan() (snapshot *port.Snapshot, changed bool) { return nil, false }

// Probe reads nothing.
func (*Scanner) Probe(port.Ranges) port.Probe { return port.Probe{Gap: "needs Linux"} }

// Trace reads nothing.
func (*Scanner) Trace(context.Context, port.TraceRequest) port.Trace {
	return port.Trace{PathGap: "needs Linux", FlowGap: "needs Linux"}
}

// Adopt does nothing.
func (*Scanner) Adopt([]port.FailedBind) {}

// Wake never fires.
func (*Scanner) Wake() <-chan struct{} { return nil }

// Usage is zero.
func (*Scanner) Usage() port.Usage { return port.Usage{} }

// Close does nothing.
func (*Scanner) Close() error { return nil }
