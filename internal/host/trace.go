//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/portdrift/portdrift/internal/host/flows"
	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/host/netfilter"
	"github.com/portdrift/portdrift/internal/host/podnet"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/text"
)

// Trace reads what a question needs and no scan does. It stops with a gap when the context ends.
func (s *Scanner) Trace(ctx context.Context, request port.TraceRequest) (trace port.Trace) {
	var inside port.Trace
	var looking sync.WaitGroup
	if request.InsideSize() > 0 {
		looking.Go(func() { inside = s.traceInside(ctx, request) })
	}
	if request.TrafficSize() > 0 {
		trace = s.traceTraffic(ctx, request)
	}
	looking.Wait()
	trace.Containers = inside.Containers
	trace.Inside, trace.PodFailures, trace.PodBindsSince = inside.Inside, inside.PodFailures, inside.PodBindsSince
	return trace
}

func (s *Scanner) traceTraffic(ctx context.Context, request port.TraceRequest) (trace port.Trace) {
	table := s.links.Table()
	// Counting flows is mostly the kernel's work, and on a full table takes nearly all of the time.
	counter := flowCounter{links: table, wanted: request.Flows, tracer: netfilter.NewTracer(ctx, table)}
	var counting sync.WaitGroup
	counting.Go(func() { trace.FlowGap = traceGap(counter.count(ctx)) })

	paths, err := netfilter.NewTracer(ctx, table).Paths(request.Packets, request.Relayed...)
	trace.Paths, trace.PathGap = paths, traceGap(cmp.Or(err, table.Err))
	if pods := podsBehind(paths, request.Pods); len(pods) > 0 {
		trace.Pods = podnet.Inspect(ctx, pods, func() (bool, error) { return netfilter.HasNAT(ctx) })
	}
	counting.Wait()
	trace.Flows = counter.comparableWith(paths)
	return trace
}

func traceGap(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("there is too much to read within %s", port.TraceTime)
	default:
		return text.Clean(err.Error())
	}
}

// podsBehind adds the targets that packets are sent on to, unless those lie out where the packets came from.
func podsBehind(paths []port.Path, pods []port.Destination) []port.Destination {
	pods = slices.Clone(pods)
	for _, path := range paths {
		for _, b := range path.Branches {
			to := port.DestinationOf(path.Protocol, b.Target)
			if b.Link != "" && b.Link != path.Link && !slices.Contains(pods, to) {
				pods = append(pods, to)
			}
		}
	}
	return pods[:min(len(pods), port.MaxTraced)]
}

// flowCounter counts the flows of one request.
type flowCounter struct {
	links  *links.Table
	wanted []port.Destination
	tracer *netfilter.Tracer

	found []port.Flows
	// fromInside counts the flows that come from the node or its pods, and that NAT did not change.
	fromInside map[port.Destination]uint32
}

// maxFilteredPorts is how many ports get a dump each. The kernel can leave out the other ports' flows only for one.
const maxFilteredPorts = 4

func (c *flowCounter) count(ctx context.Context) error {
	var ports []uint16
	for _, to := range c.wanted {
		ports = append(ports, to.Port)
	}
	ports = slices.Compact(slices.Sorted(slices.Values(ports)))
	size := len(ports)
	if size <= maxFilteredPorts {
		size = 1
	}
	c.fromInside = map[port.Destination]uint32{}
	fromOutside := map[netip.Addr]func(netip.Addr) bool{}
	for some := range slices.Chunk(ports, size) {
		found, err := flows.Count(ctx, some, func(source netip.Addr, to port.Destination, target netip.AddrPort) bool {
			if !c.wants(to) {
				return false
			}
			if target == to.AddrPort() && len(fromOutside) < port.MaxFlowGroups && fromOutside[to.Addr] == nil {
				fromOutside[to.Addr] = c.tracer.FromOutside(to.Addr)
			}
			if isOutside := fromOutside[to.Addr]; target == to.AddrPort() && isOutside != nil && !isOutside(source) {
				c.fromInside[to]++
			}
			return true
		})
		if c.found = append(c.found, found...); err != nil {
			return err
		}
	}
	return nil
}

func (c *flowCounter) wants(to port.Destination) bool {
	return slices.ContainsFunc(c.wanted, func(w port.Destination) bool {
		return w == to || w.Key == to.Key && !w.Addr.IsValid() && (to.Addr.IsLoopback() || slices.Contains(c.links.Addrs, to.Addr))
	})
}

// comparableWith leaves out the flows from inside that pass a rule which may be for traffic from outside alone.
func (c *flowCounter) comparableWith(paths []port.Path) []port.Flows {
	forOutside := func(b port.Branch) bool {
		return !b.NAT.IsZero() && b.NAT.Writer != port.Portmap && b.NAT.Writer != port.CRIO && b.NAT.Writer != port.ServiceProxy
	}
	for i, f := range c.found {
		translates := func(p port.Path) bool {
			return p.Destination == f.Destination && slices.ContainsFunc(p.Branches, forOutside)
		}
		if f.Target == f.AddrPort() && slices.ContainsFunc(paths, translates) {
			c.found[i].Count -= min(f.Count, c.fromInside[f.Destination])
		}
	}
	c.found = slices.DeleteFunc(c.found, func(f port.Flows) bool { return f.Count == 0 })
	return c.found[:min(len(c.found), port.MaxFlowGroups)]
}
