//go:build linux

package forward

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables/xt"

	"github.com/portdrift/portdrift/internal/model/port"
)

// addMatch applies an iptables match extension. iptables-legacy and iptables-nft use the same format.
func (r *rule) addMatch(name string, info xt.InfoAny) {
	switch info := info.(type) {
	case *xt.Comment:
		r.comment = string(*info)
	case *xt.Tcp:
		r.addPorts(info.SrcPorts, info.DstPorts, info.InvFlags != 0)
		r.hasOtherConditions = r.hasOtherConditions || info.FlagsMask != 0 || info.Option != 0
	case *xt.Udp:
		r.addPorts(info.SrcPorts, info.DstPorts, info.InvFlags != 0)
	case *xt.Unknown:
		r.addRawMatch(name, *info)
	default:
		r.hasOtherConditions = true
	}
}

func (r *rule) addPorts(source, destination [2]uint16, inverted bool) {
	all := [2]uint16{0, 65535}
	r.hasOtherConditions = r.hasOtherConditions || inverted || source != all
	if !inverted && destination != all {
		r.ports = port.Ranges{{From: destination[0], To: destination[1]}}
	}
}

func (r *rule) addRawMatch(name string, data []byte) {
	number := func(at int) uint16 { return binary.NativeEndian.Uint16(data[at:]) }
	// struct xt_sctp_info, and struct xt_multiport_v1 with its 15 ports.
	const (
		sctpInverted                      = 288
		listed, list, isRange, inverted   = 1, 2, 32, 47
		byDestination, byEither, maxPorts = 1, 2, 15
	)
	switch {
	case name == "sctp" && len(data) >= sctpInverted+4:
		r.addPorts([2]uint16{number(4), number(6)}, [2]uint16{number(0), number(2)},
			binary.NativeEndian.Uint32(data[sctpInverted:]) != 0)
	case name == "multiport" && len(data) > inverted && data[inverted] == 0 &&
		(data[0] == byDestination || data[0] == byEither):
		r.ports = port.Ranges{}
		for i, count := 0, min(int(data[listed]), maxPorts); i < count; i++ {
			ports := port.One(number(list + 2*i))
			if data[isRange+i] != 0 && i+1 < count {
				i++
				ports.To = number(list + 2*i)
			}
			r.ports = append(r.ports, ports)
		}
	default:
		r.hasOtherConditions = true
	}
}

// setTarget applies an iptables target extension.
func (r *rule) setTarget(f family, name string, info xt.InfoAny) {
	if name != "DNAT" {
		return
	}
	r.action = translate
	switch info := info.(type) {
	case *xt.NatRange2:
		r.target = netip.AddrPortFrom(f.addr(info.MinIP), info.MinPort)
	case *xt.NatRange:
		r.target = netip.AddrPortFrom(f.addr(info.MinIP), info.MinPort)
	case *xt.NatIPv4MultiRangeCompat:
		if len(*info) > 0 {
			r.target = netip.AddrPortFrom(f.addr((*info)[0].MinIP), (*info)[0].MinPort)
		}
	}
}
