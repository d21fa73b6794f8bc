//go:build linux

package netfilter

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/wire"
)

// ipsetByIndex is IPSET_CMD_GET_BYINDEX, which came with protocol 7, and ipsetIndex its attribute.
const ipsetByIndex, ipsetProtocol, ipsetIndex = 15, 7, 11

// ipsets reads each set when a rule first needs it. That rule keeps the module loaded.
type ipsets struct {
	ctx  context.Context
	read map[uint16]*ipset
}

// ipset has keys of an address for each such dimension, and of protocol and port for a port.
type ipset struct {
	set
	// dimensions are from its type, such as "ip" and "port". In a bitmap, a port has no protocol.
	dimensions []string
	bitmap     bool
	family     Family
	// unusual means that it has something which is not modelled, such as an exception or a device.
	unusual bool
}

// get returns nil for a set that cannot be read or evaluated.
func (s *ipsets) get(index uint16) *ipset {
	found, read := s.read[index]
	if !read {
		found = readIPSet(s.ctx, index)
		s.read[index] = found
	}
	return found
}

func newIPSets(ctx context.Context) *ipsets { return &ipsets{ctx: ctx, read: map[uint16]*ipset{}} }

func readIPSet(ctx context.Context, index uint16) *ipset {
	conn := NewNFT(ctx)
	defer conn.Close()
	ask := func(command, flags uint16, which *nl.RtAttr, visit func(uint8, attributes) bool) error {
		return conn.exchange(request(unix.NFNL_SUBSYS_IPSET, command, flags, unix.NFPROTO_IPV4,
			nl.NewRtAttr(nl.IPSET_ATTR_PROTOCOL, []byte{ipsetProtocol}), which), visit)
	}
	name, s := "", &ipset{}
	err := ask(ipsetByIndex, 0, nl.NewRtAttr(ipsetIndex|unix.NLA_F_NET_BYTEORDER, binary.BigEndian.AppendUint16(nil, index)),
		func(_ uint8, reply attributes) bool {
			name = string(reply.text(nl.IPSET_ATTR_SETNAME))
			return true
		})
	if err == nil && name != "" {
		err = ask(nl.IPSET_CMD_LIST, unix.NLM_F_DUMP, nl.NewRtAttr(nl.IPSET_ATTR_SETNAME, nl.ZeroTerminated(name)),
			func(_ uint8, reply attributes) bool { return s.add(reply) })
	}
	if err != nil || s.unusual || s.dimensions == nil {
		return nil
	}
	return s
}

// add takes one message of a listing, and reports whether the set can still be evaluated.
func (s *ipset) add(message attributes) bool {
	if message.has(nl.IPSET_ATTR_TYPENAME) {
		method, dimensions, _ := strings.Cut(string(message.text(nl.IPSET_ATTR_TYPENAME)), ":")
		s.dimensions, s.bitmap, s.family = strings.Split(dimensions, ","), method == "bitmap", Family(message.number(nl.IPSET_ATTR_FAMILY))
		known := func(d string) bool { return d == "ip" || d == "net" || d == "port" }
		s.unusual = s.unusual || message.get(nl.IPSET_ATTR_DATA).has(nl.IPSET_ATTR_NETMASK) ||
			slices.ContainsFunc(s.dimensions, func(d string) bool { return !known(d) })
	}
	for _, raw := range wire.Attributes(message.get(nl.IPSET_ATTR_ADT)) {
		s.addElement(raw)
	}
	s.unusual = s.unusual || len(s.elements) > maxElements
	return !s.unusual
}

func (s *ipset) addElement(item attributes) {
	var e element
	addrKind, prefixKind := uint16(nl.IPSET_ATTR_IP), uint16(nl.IPSET_ATTR_CIDR)
	for _, dimension := range s.dimensions {
		low := []byte{byte(item.number(nl.IPSET_ATTR_PROTO)), 0, 0}
		binary.BigEndian.PutUint16(low[1:], uint16(item.number(nl.IPSET_ATTR_PORT)))
		high := low
		if dimension != "port" {
			size := s.family.size()
			low = numberOf(item.get(addrKind).get(uint16(either(s.family == IPv4, 1, 2)))).bytes(size)
			if high = low; dimension == "net" {
				high = numberOf(low).or(ones(max(0, 8*size-int(item.number(prefixKind))))).bytes(size)
			}
			addrKind, prefixKind = nl.IPSET_ATTR_IP2, nl.IPSET_ATTR_CIDR2
		}
		e.low, e.high = append(e.low, low...), append(e.high, high...)
	}
	s.unusual = s.unusual || item.number(nl.IPSET_ATTR_CADT_FLAGS)&nl.IPSET_FLAG_NOMATCH != 0 || len(s.elements) > 0 && len(e.low) != s.keySize
	s.keySize, s.elements = len(e.low), append(s.elements, e)
}

// key is that of a rule's lookup. The kernel finds nothing in a set of another family, or with too few dimensions.
func (s *ipset) key(l ipsetLookup, f Family) (key []part, fits bool) {
	at := 0
	for i, dimension := range s.dimensions {
		ofSource := l.sources&(2<<i) != 0
		if dimension != "port" {
			key, at = append(key, part{load(either(ofSource, sourceAddr, destAddr), f.size()), at}), at+f.size()
			continue
		}
		if !s.bitmap {
			key = append(key, part{load(protocol, 1), at})
		}
		key, at = append(key, part{load(either(ofSource, sourcePort, destPort), 2), at + 1}), at+3
	}
	return key, len(s.elements) > 0 && int(l.dimensions) >= len(s.dimensions) && (s.family == f || s.family == unix.NFPROTO_UNSPEC)
}
