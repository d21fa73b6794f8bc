package port

import (
	"context"
	"net/netip"
	"time"
)

// Destination is where a packet is sent.
type Destination struct {
	Key
	Addr netip.Addr
}

// DestinationOf gives an address and port their protocol.
func DestinationOf(protocol Protocol, to netip.AddrPort) Destination {
	return Destination{Key: Key{Protocol: protocol, Port: to.Port()}, Addr: to.Addr()}
}

func (d Destination) String() string { return d.At(d.Addr) }

// AddrPort is the destination without its protocol.
func (d Destination) AddrPort() netip.AddrPort { return netip.AddrPortFrom(d.Addr, d.Port) }

// Limits on one trace.
const (
	// MaxTraced is the limit on each list of a TraceRequest, and on a Trace's Paths and Pods.
	MaxTraced = 32
	// MaxBranches is the limit on a Path's branches, and MaxSources that on the ranges of each.
	MaxBranches, MaxSources = 32, 64
	// MaxFlowGroups is the limit on a Trace's Flows, and MaxPodListeners that on the listeners of a PodPort.
	MaxFlowGroups, MaxPodListeners = 256, 32
	// TraceTime is how long an agent works on one request. What it has not read by then is a gap.
	TraceTime = 2 * time.Second
)

// TraceRequest asks a node what is too costly to watch.
type TraceRequest struct {
	// Packets are new connections from outside. An unspecified address is the node's main one of that family.
	Packets []Destination
	// Flows are UDP ports whose tracked flows are wanted. The zero Addr is each of the node's own.
	Flows []Destination
	// Pods are ports of pods on the node. Those to which the Packets are forwarded need not be listed.
	Pods []Destination
	// Relayed are connections that another node sends on to a Service's endpoints here.
	Relayed []Relayed
	// Inside has the UIDs of pods whose own network namespaces are to be looked into.
	Inside []string
	// FailedOn is the ports whose failed binds in any pod's own network namespace are wanted.
	FailedOn Ranges
}

// Size is the number of things that it asks for.
func (r TraceRequest) Size() int { return r.TrafficSize() + r.InsideSize() }

// TrafficSize counts those that are about traffic.
func (r TraceRequest) TrafficSize() int {
	return len(r.Packets) + len(r.Flows) + len(r.Pods) + len(r.Relayed)
}

// InsideSize counts those that are about binds in pods' own network namespaces.
func (r TraceRequest) InsideSize() int { return len(r.Inside) + len(r.FailedOn) }

// Relayed is a connection that comes on the link by which the node reaches Peer, a pod or node elsewhere.
type Relayed struct {
	Destination
	Peer netip.Addr
}

// Trace answers a TraceRequest.
type Trace struct {
	// Paths leaves out a packet whose family the node has no address of.
	Paths []Path
	Flows []Flows
	Pods  []PodPort
	// PathGap and FlowGap are empty, or say why Paths or Flows may be too few.
	PathGap, FlowGap string
	// Inside is empty from an agent that is too old to look.
	Inside []PodInside
	// PodFailures are the failed binds in pods' own network namespaces: those on FailedOn, and all of the pods in Inside.
	PodFailures []FailedBind
	// Containers names the owners in those two, as far as the node knows them.
	Containers []ContainerName
	// PodBindsSince is the time from which PodFailures lacks none. It is zero where those binds are not watched.
	PodBindsSince time.Time
}

// Tracer is a Prober that also answers a TraceRequest.
type Tracer interface {
	Trace(ctx context.Context, request TraceRequest) (Trace, error)
}

// Path is what the node's rules and routes do with the first packet of a connection from outside.
type Path struct {
	Destination
	// Link is the device on which the packet arrives.
	Link string
	// Transit means that the address is not the node's own, and Relayed that the request had it among those.
	Transit, Relayed bool
	// PeerRouted means that the node has a route of its own to a Relayed connection's peer, through a gateway.
	PeerRouted bool
	// Branches has at least one. Where the sources of several overlap, chance or an undecided match chooses.
	// Those that need no such match to hold come first.
	Branches []Branch
}

// Fate is how a packet leaves netfilter.
type Fate string

// The fates.
const (
	// ForNode is a packet that is handed to the node's own sockets, or to IPVS.
	ForNode Fate = "for-node"
	// SentOn is a packet that leaves by a device, for a pod or another machine.
	SentOn   Fate = "sent-on"
	Dropped  Fate = "dropped"
	Rejected Fate = "rejected"
	NoRoute  Fate = "no-route"
	// NotForwarding is a packet for another machine, where the sysctl for forwarding is off.
	NotForwarding Fate = "not-forwarding"
	// LinkNotForwarding is the same, where only that of the arrival link is.
	LinkNotForwarding Fate = "link-not-forwarding"
	// ToLoopback is a packet that NAT sends to a loopback address, which routing discards.
	ToLoopback Fate = "to-loopback"
	// Diverted is a packet that a rule hands to a program, such as a transparent proxy.
	Diverted Fate = "diverted"
)

// Stage is where on its way a packet meets a rule.
type Stage string

// The stages. BeforeRouting includes a device's ingress, and Forwarding what follows it.
const (
	BeforeRouting Stage = "prerouting"
	Input         Stage = "input"
	Forwarding    Stage = "forward"
)

// Route is a kind of route that is wrong for a pod or container of the node.
type Route string

// The kinds of route.
const (
	// ByDefault means that only the default route leads to the target.
	ByDefault Route = "default"
	// ByUplink is a narrower route out of the node.
	ByUplink Route = "uplink"
	// ByDetour is a route through a gateway among the node's containers, which overrides a direct one.
	ByDetour Route = "detour"
)

// AddrRange is the addresses From to To, both included.
type AddrRange struct{ From, To netip.Addr }

// Branch is one way that a packet can take.
type Branch struct {
	// Sources are those whose packets can take it. It is empty where all can. With Except, it is those that cannot.
	Sources []AddrRange
	Except  bool
	// MoreSources means that there are further ranges, for which there was no room.
	MoreSources bool
	// Uncertain means that packets from these sources can take another branch too. Undecided is then the rule with a
	// match that could not be evaluated, or zero where chance chooses, as it does among a Service's endpoints.
	Uncertain bool
	Undecided Rule
	// NAT is the rule that changed the destination, if one did. Target is the destination afterwards.
	NAT    Rule
	Target netip.AddrPort
	// Link is the device by which routing sends the packet on, if it does. Route is empty for an ordinary route.
	Link  string
	Route Route
	Fate  Fate
	// Stop is the rule that dropped, rejected or diverted the packet, and Stage is where.
	Stop  Rule
	Stage Stage
	// Jump is the rule that chose the packet, where Stop is in a chain that only logs and drops.
	Jump Rule
	// Untrack is the rule that kept the packet from conntrack, and so from NAT.
	Untrack Rule
	// Exempt is the ACCEPT or RETURN in a NAT chain that kept it from a rule for its port.
	Exempt Rule
}

// KeptFromNAT reports whether a rule kept the branch's packets from NAT.
func (b Branch) KeptFromNAT() bool {
	return b.NAT.IsZero() && (!b.Exempt.IsZero() || !b.Untrack.IsZero())
}

// Flows counts the tracked UDP flows to one destination that lead to one target.
type Flows struct {
	Destination
	// Target is the destination itself for flows that NAT did not change.
	Target netip.AddrPort
	Count  uint32
}

// PodPort is what is behind one port in the network namespace of a pod or container on the node.
type PodPort struct {
	Destination
	// Gap is empty, or says why nothing else is known.
	Gap string
	// Listeners are first those on that port's number, of any protocol, and then some others. They have no owner.
	Listeners []Socket
	// Relays means that the namespace may pass the traffic on with no listener: it has NAT rules or a virtual machine.
	Relays bool
	// RulesUnseen means that its NAT rules could not be read.
	RulesUnseen bool
}
