//go:build linux

package flows

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/module"
	"github.com/portdrift/portdrift/internal/host/wire"
)

// From linux/netfilter/nfnetlink_conntrack.h and net/netfilter/nf_internals.h.
const (
	attributeFilter    = 25
	attributeOrigFlags = 1

	filterProtocol        = 1 << 3
	filterDestinationPort = 1 << 5
)

var (
	hasNetlink   = (&module.Module{Name: "nf_conntrack_netlink", Symbol: "ctnetlink_dump_table"}).Present
	errNoNetlink = errors.New("conntrack has no netlink interface")
)

// dump reads each family by itself, because the kernel refuses a filter without one.
func dump(ctx context.Context, ports []uint16, visit func(flow)) error {
	if !hasNetlink() {
		return errNoNetlink
	}
	conn, err := wire.Dial(unix.NETLINK_NETFILTER, 0)
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return errNoNetlink
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := dumpFamily(ctx, conn, request(unix.AF_INET, ports), visit); errors.Is(err, unix.EINVAL) {
		return errNoNetlink // nfnetlink's answer for a subsystem that it lacks
	} else if err != nil {
		return err
	}
	return dumpFamily(ctx, conn, request(unix.AF_INET6, ports), visit)
}

func dumpFamily(ctx context.Context, conn *wire.Conn, request []byte, visit func(flow)) error {
	failure := ctx.Err()
	if failure != nil {
		return failure
	}
	err := conn.ExchangeWhile(request, func(message []byte) bool {
		original, reply, ok := decode(message)
		if !ok {
			failure = wire.ErrMalformed
			return false
		}
		if original.protocol == unix.IPPROTO_UDP {
			visit(flow{original.source.Addr(), group{original.destination, reply.source}})
		}
		failure = ctx.Err()
		return failure == nil
	})
	return cmp.Or(err, failure)
}

// request asks for UDP flows. A filter holds one port at most, and each dump walks the whole table, so several ports
// are left for the caller to select. Kernels before 5.8 ignore the filter.
func request(family uint8, ports []uint16) []byte {
	original := nl.NewRtAttr(nl.CTA_TUPLE_ORIG|unix.NLA_F_NESTED, nil)
	transport := original.AddRtAttr(nl.CTA_TUPLE_PROTO|unix.NLA_F_NESTED, nil)
	transport.AddRtAttr(nl.CTA_PROTO_NUM, []byte{unix.IPPROTO_UDP})
	flags := uint32(filterProtocol)
	if len(ports) == 1 {
		transport.AddRtAttr(nl.CTA_PROTO_DST_PORT, nl.BEUint16Attr(ports[0]))
		flags |= filterDestinationPort
	}
	filter := nl.NewRtAttr(attributeFilter|unix.NLA_F_NESTED, nil)
	filter.AddRtAttr(attributeOrigFlags, nl.Uint32Attr(flags))
	header := []byte{family, unix.NFNETLINK_V0, 0, 0}
	return wire.Request(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP,
		slices.Concat(header, original.Serialize(), filter.Serialize()))
}

// tuple is one direction of a tracked connection. The ports are zero for a protocol that has none.
type tuple struct {
	protocol            uint8
	source, destination netip.AddrPort
}

func (t tuple) valid() bool { return t.source.IsValid() && t.destination.IsValid() }

// decode reads a struct nfgenmsg and its attributes.
func decode(message []byte) (original, reply tuple, ok bool) {
	if len(message) < nl.SizeofNfgenmsg {
		return original, reply, false
	}
	for kind, value := range wire.Attributes(message[nl.SizeofNfgenmsg:]) {
		switch kind {
		case nl.CTA_TUPLE_ORIG:
			original = decodeTuple(value)
		case nl.CTA_TUPLE_REPLY:
			reply = decodeTuple(value)
		}
		if original.valid() && reply.valid() {
			return original, reply, true
		}
	}
	return original, reply, false
}

func decodeTuple(attributes []byte) tuple {
	var (
		source, destination         netip.Addr
		protocol                    uint8
		sourcePort, destinationPort uint16
	)
	for kind, value := range wire.Attributes(attributes) {
		switch kind {
		case nl.CTA_TUPLE_IP:
			source, destination = decodeAddrs(value)
		case nl.CTA_TUPLE_PROTO:
			protocol, sourcePort, destinationPort = decodeTransport(value)
		}
	}
	return tuple{protocol, netip.AddrPortFrom(source, sourcePort), netip.AddrPortFrom(destination, destinationPort)}
}

func decodeAddrs(attributes []byte) (source, destination netip.Addr) {
	for kind, value := range wire.Attributes(attributes) {
		switch kind {
		case nl.CTA_IP_V4_SRC, nl.CTA_IP_V6_SRC:
			source, _ = netip.AddrFromSlice(value)
		case nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST:
			destination, _ = netip.AddrFromSlice(value)
		}
	}
	return source, destination
}

func decodeTransport(attributes []byte) (protocol uint8, source, destination uint16) {
	for kind, value := range wire.Attributes(attributes) {
		switch {
		case kind == nl.CTA_PROTO_NUM && len(value) == 1:
			protocol = value[0]
		case kind == nl.CTA_PROTO_SRC_PORT && len(value) == 2:
			source = binary.BigEndian.Uint16(value)
		case kind == nl.CTA_PROTO_DST_PORT && len(value) == 2:
			destination = binary.BigEndian.Uint16(value)
		}
	}
	return protocol, source, destination
}
