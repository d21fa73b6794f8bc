package traffic

import (
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Diversion is a packet that a NAT rule or a Service takes from the one that it was meant for.
type Diversion struct {
	Packet
	End
}

// Taker names the owner of the rule, or the Service.
func (d Diversion) Taker() report.Owner {
	if d.Service != nil {
		return d.Service.Who()
	}
	return d.Rule.Who
}

// Within is the narrower of the addresses of the rule that takes the packet and of the exposure that loses it.
func (d Diversion) Within(e ledger.Exposure) netip.Addr {
	if e.Narrowed() {
		return d.To
	}
	return d.Rule.Addr
}

// By reports whether this rule takes the packet.
func (d Diversion) By(rule ledger.Forward) bool {
	return d.Rule != nil && d.Rule.Forward == rule.Forward
}

// Destinations lists the addresses of the packets that an exposure takes.
func Destinations(lost []Diversion, by *ledger.Exposure) (addrs []netip.Addr) {
	for _, d := range lost {
		if d.Service == by && !slices.Contains(addrs, d.To) {
			addrs = append(addrs, d.To)
		}
	}
	return addrs
}

// FromService lists what rules take before it reaches a Service.
func FromService(n *ledger.Node, p *ledger.Port, e ledger.Exposure) []Diversion {
	if !slices.ContainsFunc(p.Forwards, func(f ledger.Forward) bool { return f.Ahead || e.AfterRules() }) {
		return nil
	}
	packets := slices.DeleteFunc(samplePackets(p, e.Addr), func(packet Packet) bool { return !e.Takes(packet.To) })
	return diversions(n, p, packets, recipient{service: e.Service})
}

// InTransit lists what rules take of the traffic to an address that is not the node's.
func InTransit(n *ledger.Node, p *ledger.Port, to netip.Addr) []Diversion {
	return diversions(n, p, []Packet{{To: to, Transit: true}}, recipient{})
}

// FromSocket lists what is taken from one of the port's sockets, traffic from outside first.
func FromSocket(n *ledger.Node, p *ledger.Port, s ledger.Socket) []Diversion {
	if s.Client || s.Placeholder && !s.StandsForContainer() || len(p.Forwards)+len(p.Exposures) == 0 {
		return nil
	}
	lost := diversions(n, p, PacketsFor(p, s), recipient{who: s.Who, pod: livePod(s), key: s.Key})
	return slices.DeleteFunc(lost, func(d Diversion) bool { return tracedPast(n, p.Key, d) })
}

func livePod(s ledger.Socket) *object.Pod {
	if s.Orphaned {
		return nil
	}
	return s.Pod
}

// FromRule lists what is taken before it reaches a rule. One that the port does not have counts as its last.
// A rule for every address is there for traffic from outside, and loses nothing with loopback.
func FromRule(n *ledger.Node, p *ledger.Port, f ledger.Forward) []Diversion {
	packets := slices.DeleteFunc(samplePackets(p, f.Addr), func(packet Packet) bool {
		return !f.Reached || !matches(f.Addr, packet.To) || packet.To.IsLoopback() && packet.To != f.Addr
	})
	return diversions(n, p, packets, recipient{who: f.Who, pod: f.Pod, key: targetKey(f), rule: f.Forward})
}

// FromClaim lists what is taken from a claim's pod: from its sockets or rules, or from those that it
// should have.
func FromClaim(n *ledger.Node, p *ledger.Port, claim ledger.Claim) (lost []Diversion) {
	switch {
	case claim.State != report.Met && claim.Pod.HostNetwork:
		s := claim.ExpectedSocket(claim.Bind())
		return FromSocket(n, &ledger.Port{Key: p.Key, Sockets: []ledger.Socket{s}, Forwards: p.Forwards, Exposures: p.Exposures}, s)
	case claim.State != report.Met:
		return FromRule(n, p, n.ExpectedForward(claim))
	}
	for _, s := range p.Sockets {
		if s.Is(claim.Pod) {
			lost = append(lost, FromSocket(n, p, s)...)
		}
	}
	for _, f := range p.Forwards {
		if f.Pod == claim.Pod {
			lost = append(lost, FromRule(n, p, f)...)
		}
	}
	return lost
}

// PacketsFor returns one of each kind of packet that the socket would get if there were no NAT.
func PacketsFor(p *ledger.Port, s ledger.Socket) []Packet {
	isSocket := func(other ledger.Socket) bool { return other.Socket == s.Socket }
	return slices.DeleteFunc(samplePackets(p, s.Addr), func(packet Packet) bool {
		return !slices.ContainsFunc(bestSockets(p, packet), isSocket)
	})
}

// samplePackets returns a packet for each destination within an address that the port's rules may treat
// differently. A socket on loopback gets traffic only from the node itself. Anywhere else, both origins meet the same rules.
func samplePackets(p *ledger.Port, within netip.Addr) (packets []Packet) {
	add := func(to netip.Addr) {
		packet := Packet{Origin: FromOutside, To: to}
		if to.IsLoopback() {
			packet.Origin = FromNode
		}
		if to.IsValid() && !slices.Contains(packets, packet) {
			packets = append(packets, packet)
		}
	}
	if within.IsValid() && !within.IsUnspecified() {
		add(within)
		return packets
	}
	add(netip.IPv4Unspecified())
	add(netip.IPv6Unspecified())
	for _, e := range p.Exposures {
		add(e.Addr)
		for _, addr := range e.Addrs() {
			add(addr)
		}
	}
	for _, f := range p.Forwards {
		add(f.Addr)
	}
	add(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	add(netip.IPv6Loopback())
	return packets
}

// recipient is whom some traffic is meant for.
type recipient struct {
	who report.Owner
	// pod is nil unless it is a live pod, whose own port is key.
	pod *object.Pod
	key port.Key
	// rule is nil unless it is a rule.
	rule *port.Forward
	// service is nil unless it is a Service.
	service *object.Service
}

// gets reports whether what took a packet hands it to the recipient after all.
func (r recipient) gets(end End) bool {
	if e := end.Service; e != nil {
		// A rule that is yet to be written will come before IPVS too.
		return r.service != nil || r.rule != nil && e.AfterRules() || servedBy(e.Service, r.pod, r.key)
	}
	if r.service != nil {
		return servedBy(r.service, end.Rule.Pod, targetKey(*end.Rule))
	}
	if slices.ContainsFunc(end.Sockets, func(s ledger.Socket) bool { return s.Same(ledger.Identity{Who: r.who}) }) {
		return true
	}
	sameContainer := r.who.Kind == report.OwnerContainer && end.Rule.Who.Kind == r.who.Kind && end.Rule.Who.Name == r.who.Name
	return end.Rule.Forward == r.rule || r.pod != nil && end.Rule.Pod == r.pod || sameContainer
}

// servedBy reports whether that port of a pod, which may be nil, is there for the Service's traffic.
func servedBy(service *object.Service, pod *object.Pod, key port.Key) bool {
	return pod != nil && (service.LeadsTo(pod, key) || pod.Balances != nil && *pod.Balances == service.Ref())
}

func targetKey(f ledger.Forward) port.Key {
	return port.Key{Protocol: f.Protocol, Port: f.Target.Port()}
}

func diversions(n *ledger.Node, p *ledger.Port, packets []Packet, to recipient) (lost []Diversion) {
	for _, packet := range packets {
		if end := Follow(n, p, packet); (end.Rule != nil || end.Service != nil) && !to.gets(end) {
			lost = append(lost, Diversion{Packet: packet, End: end})
		}
	}
	return lost
}
