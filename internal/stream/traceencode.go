package stream

import (
	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

func encodeTraceRequest(id uint64, r port.TraceRequest) *pb.TraceRequest {
	out := &pb.TraceRequest{
		Id: id, Packets: encodeDestinations(r.Packets), Flows: encodeDestinations(r.Flows), Pods: encodeDestinations(r.Pods),
		FailedOn: encodeRanges(r.FailedOn),
	}
	for _, uid := range r.Inside {
		out.Inside = append(out.Inside, validUTF8(uid))
	}
	for _, relayed := range r.Relayed {
		out.Relayed = append(out.Relayed, &pb.Relayed{Destination: encodeDestination(relayed.Destination), Peer: relayed.Peer.AsSlice()})
	}
	return out
}

func encodeDestinations(destinations []port.Destination) (out []*pb.Destination) {
	for _, d := range destinations {
		out = append(out, encodeDestination(d))
	}
	return out
}

func encodeDestination(d port.Destination) *pb.Destination {
	return &pb.Destination{Protocol: protocols.encode(d.Protocol), Address: d.Addr.AsSlice(), Port: uint32(d.Port)}
}

func encodeTrace(id uint64, t port.Trace) *pb.TraceResult {
	out := &pb.TraceResult{Id: id, PathGap: validUTF8(t.PathGap), FlowGap: validUTF8(t.FlowGap)}
	for _, p := range t.Paths {
		path := &pb.Path{
			Destination: encodeDestination(p.Destination), Link: validUTF8(p.Link),
			Transit: p.Transit, Relayed: p.Relayed, PeerRouted: p.PeerRouted,
		}
		for i := range p.Branches {
			path.Branches = append(path.Branches, encodeBranch(&p.Branches[i]))
		}
		out.Paths = append(out.Paths, path)
	}
	for _, f := range t.Flows {
		out.Flows = append(out.Flows, &pb.Flows{
			Destination: encodeDestination(f.Destination), Target: encodeEndpoint(f.Target), Count: f.Count,
		})
	}
	for _, p := range t.Pods {
		out.Pods = append(out.Pods, &pb.PodPort{
			Destination: encodeDestination(p.Destination), Gap: validUTF8(p.Gap), Listeners: encodeSockets(p.Listeners),
			Relays: p.Relays, RulesUnseen: p.RulesUnseen,
		})
	}
	for _, p := range t.Inside {
		out.Inside = append(out.Inside, &pb.PodInside{Uid: validUTF8(p.UID), Gap: validUTF8(p.Gap), Sockets: encodeSockets(p.Sockets)})
	}
	for _, c := range t.Containers {
		out.Containers = append(out.Containers, &pb.ContainerName{Id: validUTF8(c.ID), Name: validUTF8(c.Name)})
	}
	out.PodFailures, out.PodBindsAgeMillis = encodeFailures(t.PodFailures), encodeAge(t.PodBindsSince)
	return out
}

// encodeBranch packs the sources. As messages, those of a trace at its limits would exceed maxParts.
func encodeBranch(b *port.Branch) *pb.Branch {
	out := &pb.Branch{
		Except: b.Except, MoreSources: b.MoreSources, Uncertain: b.Uncertain, Undecided: encodeRule(b.Undecided),
		Nat: encodeRule(b.NAT), Target: encodeEndpoint(b.Target), Link: validUTF8(b.Link),
		Fate: fates.encode(b.Fate), Stop: encodeRule(b.Stop), Stage: stages.encode(b.Stage),
		Jump: encodeRule(b.Jump), Untrack: encodeRule(b.Untrack), Exempt: encodeRule(b.Exempt),
		Route: routes.encode(b.Route),
	}
	for _, r := range b.Sources {
		packed := &out.Ipv6Sources
		if r.From.Is4() {
			packed = &out.Ipv4Sources
		}
		*packed = append(*packed, r.From.AsSlice()...)
		*packed = append(*packed, r.To.AsSlice()...)
	}
	return out
}

func encodeRule(r port.Rule) *pb.Rule {
	if r.IsZero() {
		return nil
	}
	return &pb.Rule{
		Store: stores.encode(r.Store), Table: validUTF8(r.Table), Chain: validUTF8(r.Chain), Number: r.Number,
		Writer: writers.encode(r.Writer), Comment: validUTF8(r.Comment),
	}
}
