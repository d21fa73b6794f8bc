package stream

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

func decodeTraceRequest(in *pb.TraceRequest) (port.TraceRequest, error) {
	d := newDecoder()
	request := port.TraceRequest{
		Packets: d.destinations("packets", in.GetPackets(), d.destination),
		Flows:   d.destinations("flows", in.GetFlows(), d.flowDestination),
		Pods:    d.destinations("pods", in.GetPods(), d.destination),
	}
	request.FailedOn = d.ranges(in.GetFailedOn(), maxListed)
	d.checkCount("pods to look into", len(in.GetInside()), port.MaxTraced)
	for _, uid := range in.GetInside() {
		request.Inside = append(request.Inside, clean(uid))
	}
	for _, r := range limited(d, "relayed packets", in.GetRelayed(), port.MaxTraced) {
		request.Relayed = append(request.Relayed, port.Relayed{Destination: d.destination(r.GetDestination()), Peer: d.addr(r.GetPeer())})
	}
	if d.unknown {
		d.fail(errors.New("it does not know the protocol"))
	}
	return request, d.err
}

func (d *decoder) destinations(what string, in []*pb.Destination, decode func(*pb.Destination) port.Destination) (out []port.Destination) {
	for _, destination := range limited(d, what, in, port.MaxTraced) {
		out = append(out, decode(destination))
	}
	return out
}

// limited returns the items, or none if the decoder has failed or there are too many.
func limited[M proto.Message](d *decoder, what string, items []M, limit int) []M {
	d.checkCount(what, len(items), limit)
	if d.err != nil {
		return nil
	}
	return items
}

func (d *decoder) destination(in *pb.Destination) port.Destination {
	key, addr := d.local(in.GetProtocol(), &pb.Endpoint{Address: in.GetAddress(), Port: in.GetPort()})
	d.known(key.Protocol != "")
	return port.Destination{Key: key, Addr: addr}
}

// flowDestination is destination, but the address may be left out.
func (d *decoder) flowDestination(in *pb.Destination) port.Destination {
	if len(in.GetAddress()) > 0 {
		return d.destination(in)
	}
	anywhere := &pb.Destination{Protocol: in.GetProtocol(), Address: netip.IPv4Unspecified().AsSlice(), Port: in.GetPort()}
	return port.Destination{Key: d.destination(anywhere).Key}
}

// understood reports whether this release knows all the values that were decoded since the last call.
func (d *decoder) understood() bool {
	unknown := d.unknown
	d.unknown = false
	return !unknown
}

// decodeTrace leaves out the whole of a path that it does not understand, since the other branches would mislead.
func decodeTrace(in *pb.TraceResult) (port.Trace, error) {
	d := newDecoder()
	trace := port.Trace{PathGap: clean(in.GetPathGap()), FlowGap: clean(in.GetFlowGap())}
	for _, c := range limited(d, "containers", in.GetContainers(), port.MaxContainerNames) {
		trace.Containers = append(trace.Containers, port.ContainerName{ID: clean(c.GetId()), Name: clean(c.GetName())})
	}
	for _, p := range limited(d, "paths", in.GetPaths(), port.MaxTraced) {
		if path := d.path(p); d.understood() {
			trace.Paths = append(trace.Paths, path)
		} else {
			trace.PathGap = cmp.Or(trace.PathGap, newerAgent)
		}
	}
	for _, f := range limited(d, "groups of flows", in.GetFlows(), port.MaxFlowGroups) {
		flows := port.Flows{Destination: d.flowDestination(f.GetDestination()), Target: d.endpoint(f.GetTarget()), Count: f.GetCount()}
		if d.understood() {
			trace.Flows = append(trace.Flows, flows)
		} else {
			trace.FlowGap = cmp.Or(trace.FlowGap, newerAgent)
		}
	}
	for _, p := range limited(d, "pods", in.GetPods(), port.MaxTraced) {
		switch pod := d.podPort(p); {
		case d.understood():
			trace.Pods = append(trace.Pods, pod)
		case pod.Protocol != "":
			trace.Pods = append(trace.Pods, port.PodPort{Destination: pod.Destination, Gap: newerAgent})
		default:
			trace.PathGap = cmp.Or(trace.PathGap, newerAgent)
		}
	}
	for _, p := range limited(d, "pods looked into", in.GetInside(), port.MaxTraced) {
		pod := port.PodInside{UID: clean(p.GetUid()), Gap: clean(p.GetGap()), Sockets: d.sockets(p.GetSockets(), port.MaxInsideSockets)}
		if !d.understood() {
			pod.Gap = cmp.Or(pod.Gap, newerAgent)
		}
		trace.Inside = append(trace.Inside, pod)
	}
	trace.PodFailures = d.failures(in.GetPodFailures(), port.MaxPodFailures)
	if d.understood() {
		trace.PodBindsSince = d.since(cmp.Or(in, &pb.TraceResult{}).PodBindsAgeMillis)
	}
	return trace, d.err
}

func (d *decoder) path(in *pb.Path) port.Path {
	path := port.Path{
		Destination: d.destination(in.GetDestination()), Link: clean(in.GetLink()),
		Transit: in.GetTransit(), Relayed: in.GetRelayed(), PeerRouted: in.GetPeerRouted(),
	}
	if len(in.GetBranches()) == 0 {
		d.fail(errors.New("a path has no branch"))
	}
	for _, b := range limited(d, "branches", in.GetBranches(), port.MaxBranches) {
		path.Branches = append(path.Branches, d.branch(b))
	}
	return path
}

func (d *decoder) branch(in *pb.Branch) port.Branch {
	b := port.Branch{
		Sources: d.sourceRanges(in), Except: in.GetExcept(), MoreSources: in.GetMoreSources(),
		Uncertain: in.GetUncertain(), Undecided: d.rule(in.GetUndecided()),
		NAT: d.rule(in.GetNat()), Target: d.endpoint(in.GetTarget()), Link: clean(in.GetLink()),
		Fate: fates.decode(in.GetFate()), Stop: d.rule(in.GetStop()), Stage: stages.decode(in.GetStage()),
		Jump: d.rule(in.GetJump()), Untrack: d.rule(in.GetUntrack()), Exempt: d.rule(in.GetExempt()),
		Route: routes.decode(in.GetRoute()),
	}
	d.known(b.Fate != "" && (b.Stage != "" || in.GetStage() == pb.Stage_STAGE_UNSPECIFIED))
	return b
}

func (d *decoder) sourceRanges(in *pb.Branch) []port.AddrRange {
	v4, v6 := in.GetIpv4Sources(), in.GetIpv6Sources()
	d.checkCount("ranges of sources", len(v4)/(2*net.IPv4len)+len(v6)/(2*net.IPv6len), port.MaxSources)
	if d.err != nil {
		return nil
	}
	return append(d.addrRanges(v4, net.IPv4len), d.addrRanges(v6, net.IPv6len)...)
}

// addrRanges unmaps no address, since a range of IPv6 sources may end among the mapped ones.
func (d *decoder) addrRanges(packed []byte, width int) (ranges []port.AddrRange) {
	for pair := range slices.Chunk(packed, 2*width) {
		from, _ := netip.AddrFromSlice(pair[:len(pair)/2])
		to, _ := netip.AddrFromSlice(pair[len(pair)/2:])
		if len(pair) < 2*width || to.Less(from) {
			d.fail(errors.New("a range of sources is malformed"))
			return nil
		}
		ranges = append(ranges, port.AddrRange{From: from, To: to})
	}
	return ranges
}

func (d *decoder) rule(in *pb.Rule) port.Rule {
	if in == nil {
		return port.Rule{}
	}
	rule := port.Rule{
		Store: stores.decode(in.GetStore()), Table: clean(in.GetTable()), Chain: clean(in.GetChain()), Number: in.GetNumber(),
		Writer: cmp.Or(writers.decode(in.GetWriter()), port.OtherWriter), Comment: clean(in.GetComment()),
	}
	d.known(rule.Store != "")
	return rule
}

func (d *decoder) podPort(in *pb.PodPort) port.PodPort {
	return port.PodPort{
		Destination: d.destination(in.GetDestination()), Gap: clean(in.GetGap()),
		Listeners: d.sockets(in.GetListeners(), port.MaxPodListeners), Relays: in.GetRelays(), RulesUnseen: in.GetRulesUnseen(),
	}
}
