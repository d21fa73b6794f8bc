//go:build linux

// Package flows counts the UDP flows that conntrack holds for the caller's network namespace. It never causes a
// kernel module to load, or tracking to start.
package flows

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

// flow is one tracked UDP flow.
type flow struct {
	source netip.Addr
	group
}

// group is the original destination of a flow, and the source of its replies.
type group struct{ to, target netip.AddrPort }

func (g group) destination() port.Destination {
	return port.DestinationOf(port.UDP, g.to)
}

var errTooManyGroups = fmt.Errorf("the flows have more than %d pairs of destination and target, and the rest are left out",
	port.MaxFlowGroups)

// Count counts the flows to some ports that keep accepts, sorted by port, address and target. With an error, which
// is worded for the user, it returns those that it has counted.
func Count(
	ctx context.Context, ports []uint16, keep func(source netip.Addr, to port.Destination, target netip.AddrPort) bool,
) ([]port.Flows, error) {
	if len(ports) == 0 || noneTracked() {
		return nil, nil
	}
	ports = slices.Compact(slices.Sorted(slices.Values(ports)))
	counts, overflowed := map[group]uint32{}, false
	err := read(ctx, ports, func(f flow) {
		if _, asked := slices.BinarySearch(ports, f.to.Port()); !asked || !keep(f.source, f.destination(), f.target) {
			return
		}
		if len(counts) == port.MaxFlowGroups && counts[f.group] == 0 {
			overflowed = true
			return
		}
		counts[f.group]++
	})
	if err == nil && overflowed {
		err = errTooManyGroups
	}
	return sorted(counts), err
}

// noneTracked is true only if the table is known to be empty, or conntrack is not loaded.
func noneTracked() bool {
	count, err := os.ReadFile("/proc/sys/net/netfilter/nf_conntrack_count")
	if errors.Is(err, fs.ErrNotExist) {
		return unix.Access("/proc/sys/net/ipv4", unix.F_OK) == nil
	}
	return string(bytes.TrimSpace(count)) == "0"
}

// read visits at least the flows to the ports.
func read(ctx context.Context, ports []uint16, visit func(flow)) error {
	err := dump(ctx, ports, visit)
	if errors.Is(err, errNoNetlink) {
		err = readProc(ctx, visit)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("time ran out before all the tracked flows were read")
	case errors.Is(err, context.Canceled):
		return errors.New("the request was canceled before all the tracked flows were read")
	case errors.Is(err, unix.EPERM):
		return errors.New("reading tracked flows needs CAP_NET_ADMIN")
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("tracked flows cannot be read, since the module nf_conntrack_netlink is not loaded")
	default:
		return fmt.Errorf("reading tracked flows: %w", err)
	}
}

func sorted(counts map[group]uint32) (flows []port.Flows) {
	for g, count := range counts {
		flows = append(flows, port.Flows{Destination: g.destination(), Target: g.target, Count: count})
	}
	slices.SortFunc(flows, func(a, b port.Flows) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), a.Addr.Compare(b.Addr), a.Target.Compare(b.Target))
	})
	return flows
}
