package stage

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Trace answers as a node does that has no firewall, only its snapshot's rules, and a listener behind each of them.
func Trace(snapshot *port.Snapshot, request port.TraceRequest) (trace port.Trace) {
	pods := slices.Clone(request.Pods)
	packets := slices.Clone(request.Packets)
	for _, relayed := range request.Relayed {
		packets = append(packets, relayed.Destination)
	}
	for i, to := range packets {
		if to.Addr.IsUnspecified() {
			continue
		}
		path := port.Path{Destination: to, Link: "eth0", Relayed: i >= len(request.Packets), Transit: !slices.Contains(snapshot.Network.Addrs, to.Addr)}
		b := port.Branch{Target: to.AddrPort(), Fate: port.ForNode}
		takes := func(f port.Forward) bool {
			return f.Reached && f.Protocol == to.Protocol && f.Ports().Contains(to.Port) && port.AddrsMeet(f.Addr, to.Addr) && (!path.Transit || f.Transit)
		}
		if at := slices.IndexFunc(snapshot.Forwards, takes); at >= 0 {
			f := snapshot.Forwards[at].On(to.Port)
			b.NAT, b.Target = f.Rule(), f.Target
			b.NAT.Table, b.NAT.Number = cmp.Or(f.Table, "nat"), max(f.Number, 1)
		}
		if b.Target.Addr().IsUnspecified() {
			b.Target = netip.AddrPortFrom(to.Addr, b.Target.Port())
		}
		if !slices.Contains(snapshot.Network.Addrs, b.Target.Addr()) {
			b.Fate, b.Link = port.SentOn, "cni0"
			pods = append(pods, port.DestinationOf(to.Protocol, b.Target))
		}
		path.Branches = []port.Branch{b}
		trace.Paths = append(trace.Paths, path)
	}
	for _, to := range pods {
		listener := port.Socket{Key: to.Key, Addr: netip.IPv4Unspecified(), State: port.Listen, Count: 1}
		trace.Pods = append(trace.Pods, port.PodPort{Destination: to, Listeners: []port.Socket{listener}})
	}
	return trace
}

// Redirect adds a script's IPv4 rule. A target of "0.0.0.0:PORT" is a REDIRECT. The pointer holds until the node gets another.
func (c *Cluster) Redirect(node string, key port.Key, target string) *port.Forward {
	s := c.Snapshots[node]
	s.Forwards = append(s.Forwards, port.Forward{
		Key: key, Addr: netip.IPv4Unspecified(), Target: netip.MustParseAddrPort(target), Reached: true,
		Writer: port.OtherWriter, Store: port.IPTablesNFT, Table: "nat", Chain: "PREROUTING", Number: 1,
	})
	return &s.Forwards[len(s.Forwards)-1]
}
