package stream

import (
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// enum lists the values of a type in the order of their numbers on the wire, from 1.
type enum[T comparable, W ~int32] []T

var (
	protocols = enum[port.Protocol, pb.Protocol]{port.TCP, port.UDP, port.SCTP}
	states    = enum[port.State, pb.State]{port.Listen, port.Bound, port.Connected, port.TimeWait}
	stacks    = enum[port.Stack, pb.Stack]{port.DualStack, port.V6Only}
	writers   = enum[port.Writer, pb.Writer]{
		port.Portmap, port.CRIO, port.Docker, port.Cilium, port.OtherWriter, port.Firewalld, port.UFW, port.Netavark,
		port.Libvirt, port.Calico, port.ServiceProxy,
	}
	stores     = enum[port.Store, pb.Store]{port.IPTablesNFT, port.IPTablesLegacy, port.NFTables, port.BPFMap}
	proxyModes = enum[port.ProxyMode, pb.ProxyMode]{port.ProxyIPTables, port.ProxyNFTables, port.ProxyIPVS}
	sources    = enum[port.Source, pb.Source]{
		port.SourceSockets, port.SourceOwners, port.SourceForwards, port.SourceBinds,
	}
	stages = enum[port.Stage, pb.Stage]{port.BeforeRouting, port.Input, port.Forwarding}
	routes = enum[port.Route, pb.Route]{port.ByDefault, port.ByUplink, port.ByDetour}
	fates  = enum[port.Fate, pb.Fate]{
		port.ForNode, port.SentOn, port.Dropped, port.Rejected, port.NoRoute, port.NotForwarding, port.ToLoopback,
		port.Diverted, port.LinkNotForwarding,
	}
)

func (e enum[T, W]) encode(value T) W { return W(slices.Index(e, value) + 1) }

// decode returns the zero value for a number that this release does not know.
func (e enum[T, W]) decode(number W) (value T) {
	if number >= 1 && int(number) <= len(e) {
		value = e[number-1]
	}
	return value
}
