//go:build linux

package netfilter

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/links"
)

// exercise lists a table's NAT rules and takes a packet through it, and wants whole results from both.
func exercise(t testing.TB, table *Table) (listed []Translation) {
	t.Helper()
	hook := Hook{Chain: "PREROUTING", nat: true}
	listed, _, _ = table.Translations(hook, Arrivals{Addrs: []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}})
	for _, found := range listed {
		if found.Protocol == "" || len(found.Ports) == 0 || found.Ports[0].From == 0 || FamilyOf(found.Target.Addr()) != table.Family {
			t.Errorf("incomplete: %+v", found)
		}
	}
	every := table.Family.everyAddr()
	w := walker{ctx: context.Background(), ipsets: newIPSets(context.Background()), isLocal: netip.Addr.IsLoopback}
	passed := w.hook(table, hook, []packets{{
		many:  [3]spans{every, only(small(7)), only(small(80))},
		state: state{in: &links.Link{Name: "eth0"}, protocol: unix.IPPROTO_TCP, tracking: isNew},
	}})
	var sources spans
	for _, p := range passed {
		sources = sources.union(*p.of(sourceAddr))
	}
	for _, end := range w.stopped {
		sources = sources.union(*end.of(sourceAddr))
	}
	if w.err == nil && !slices.Equal(sources, every) {
		t.Errorf("only the packets from %v have an end", sources)
	}
	return listed
}

func legacyEntry(target string, data []byte, protocol byte, matches ...[]byte) []byte {
	layout := entryLayouts[IPv4]
	entry := make([]byte, layout.size)
	entry[layout.protocol] = protocol
	entry = append(entry, slices.Concat(matches...)...)
	binary.NativeEndian.PutUint16(entry[layout.targetOffset:], uint16(len(entry)))
	entry = append(entry, legacyExtension(target, data)...)
	binary.NativeEndian.PutUint16(entry[layout.targetOffset+2:], uint16(len(entry)))
	return entry
}

func legacyExtension(name string, data []byte) []byte {
	header := make([]byte, extensionHeader)
	binary.NativeEndian.PutUint16(header, uint16(extensionHeader+len(data)))
	copy(header[2:], name)
	header[extensionHeader-1] = 1
	return append(header, data...)
}

func hostBytes(numbers ...uint16) (raw []byte) {
	for _, number := range numbers {
		raw = binary.NativeEndian.AppendUint16(raw, number)
	}
	return raw
}

func wantPort80(f *testing.F, listed []Translation) {
	if len(listed) != 1 || fmt.Sprint(listed[0].Protocol, listed[0].Ports, listed[0].Target) != "TCP[80] 172.17.0.2:8080" {
		f.Fatalf("the seed decodes to %+v", listed)
	}
}

func FuzzLegacyTable(f *testing.F) {
	standard := func(code int32) []byte {
		return legacyEntry("", binary.NativeEndian.AppendUint32(nil, uint32(code)), 0)
	}
	head := func(name string) []byte {
		return legacyEntry(chainHead, append([]byte(name), make([]byte, 32-len(name))...), 0)
	}
	policy := uint32(len(standard(0)))
	dnat := slices.Concat(hostOrder(1).bytes(4), hostOrder(3).bytes(4), []byte{172, 17, 0, 2, 172, 17, 0, 2, 31, 144, 31, 144})
	blob := slices.Concat(standard(int32(2*int(policy)+len(head("")))), standard(verdictAccept), head("DOCKER"),
		legacyEntry("DNAT", dnat, unix.IPPROTO_TCP, legacyExtension("tcp", hostBytes(0, 65535, 80, 80, 0, 0))), standard(verdictReturn), head(chainHead))
	decode := func(t testing.TB, family Family, blob []byte, start, end uint32) []Translation {
		info := LegacyInfo{validHooks: 1, starts: [5]uint32{start}, ends: [5]uint32{end}}
		copy(info.name[:], "nat")
		table, err := decodeLegacy(family, info, blob)
		if err != nil {
			return nil
		}
		_, _ = table.FindChains(func([]byte) bool { return true })
		_, _ = table.Jumps("PREROUTING", "DOCKER")
		return exercise(t, table.Table)
	}
	wantPort80(f, decode(f, IPv4, blob, 0, policy))
	f.Add(blob, uint32(0), policy)
	f.Fuzz(func(t *testing.T, blob []byte, start, end uint32) {
		for _, family := range Families() {
			decode(t, family, blob, start, end)
		}
	})
}

// oneRule has the same rule in its hook's chain, and the same set under every name.
type oneRule struct {
	rule     *rule
	elements *set
}

func (b oneRule) rules(chain string, _ []string, visit func(*rule) bool) error {
	if chain == "PREROUTING" {
		visit(b.rule)
	}
	return nil
}

func (b oneRule) set(string) (*set, error) { return b.elements, nil }

func FuzzExtension(f *testing.F) {
	for name, match := range xtMatches {
		f.Add(name, uint8(3), make([]byte, match.size+8))
	}
	for _, name := range []string{"DNAT", "REDIRECT", "MARK", "CONNMARK", "CT"} {
		f.Add(name, uint8(2), slices.Repeat([]byte{3}, 44))
	}
	f.Fuzz(func(t *testing.T, name string, revision uint8, data []byte) {
		for _, family := range Families() {
			r := &rule{}
			r.match(family, extension{[]byte(name), data, revision})
			r.target(family, extension{[]byte(name), data, revision})
			exercise(t, newTable(family, "nat", 0, oneRule{rule: r}))
		}
	})
}

func attribute(kind int, parts ...[]byte) []byte {
	return nl.NewRtAttr(kind, slices.Concat(parts...)).Serialize()
}

func word(kind int, value uint32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, value))
}

func data(kind int, raw ...byte) []byte { return attribute(kind, attribute(unix.NFTA_DATA_VALUE, raw)) }

func expression(name string, parts ...[]byte) []byte {
	return attribute(unix.NFTA_LIST_ELEM, attribute(unix.NFTA_EXPR_NAME, []byte(name)), attribute(unix.NFTA_EXPR_DATA, parts...))
}

func FuzzNFTRule(f *testing.F) {
	loadPort := expression("payload", word(1, 1), word(2, unix.NFT_PAYLOAD_TRANSPORT_HEADER), word(3, 2), word(4, 2))
	isTCP := slices.Concat(expression("meta", word(1, 1), word(2, unix.NFT_META_L4PROTO)), expression("cmp", word(1, 1), word(2, 0), data(3, unix.IPPROTO_TCP)))
	byMap := slices.Concat(isTCP, loadPort, expression("lookup", attribute(1, []byte("map")), word(2, 1), word(3, 1)),
		expression("nat", word(1, unix.NFT_NAT_DNAT), word(2, unix.NFPROTO_IPV4), word(3, 1), word(5, unix.NFT_REG32_01)))
	elements := attribute(unix.NFTA_LIST_ELEM, data(unix.NFTA_SET_ELEM_KEY, 0, 80), data(unix.NFTA_SET_ELEM_DATA, 172, 17, 0, 2, 31, 144, 0, 0))
	decode := func(t testing.TB, family Family, expressions, elements []byte, keySize uint8, intervals bool) []Translation {
		decoder := setDecoder{set: set{keySize: int(keySize)}, intervals: intervals}
		decoder.add(elements)
		s, _ := decoder.finish()
		r := decodeNFTRule(family, slices.Concat(attribute(unix.NFTA_RULE_EXPRESSIONS, expressions), attribute(unix.NFTA_RULE_USERDATA, elements)))
		decodeHook(unix.NFPROTO_NETDEV, expressions)
		return exercise(t, newTable(family, "any", unix.NFPROTO_INET, oneRule{r, s}))
	}
	wantPort80(f, decode(f, IPv4, byMap, elements, 2, false))
	f.Add(byMap, elements, uint8(2), false)
	for _, name := range []string{"bitwise", "byteorder", "range", "ct", "fib", "exthdr", "numgen", "immediate", "redir", "lookup", "match", "target"} {
		f.Add(slices.Concat(loadPort, expression(name, word(1, 1), word(2, 1), word(3, 2), data(4, 255, 0), data(5, 0, 1)), byMap), elements, uint8(2), true)
	}
	f.Fuzz(func(t *testing.T, expressions, elements []byte, keySize uint8, intervals bool) {
		if len(expressions)+len(elements) > 1<<12 {
			return
		}
		for _, family := range Families() {
			decode(t, family, expressions, elements, keySize, intervals)
		}
	})
}

func FuzzIPSet(f *testing.F) {
	entry := attribute(nl.IPSET_ATTR_DATA, attribute(nl.IPSET_ATTR_IP, attribute(1, []byte{10, 0, 0, 0})), attribute(nl.IPSET_ATTR_CIDR, []byte{8}),
		attribute(nl.IPSET_ATTR_PORT, []byte{0, 80}), attribute(nl.IPSET_ATTR_PROTO, []byte{unix.IPPROTO_TCP}))
	f.Add(slices.Concat(attribute(nl.IPSET_ATTR_TYPENAME, []byte("hash:net,port")), attribute(nl.IPSET_ATTR_FAMILY, []byte{unix.NFPROTO_IPV4}),
		attribute(nl.IPSET_ATTR_ADT, entry)), uint8(2), uint8(2))
	f.Fuzz(func(t *testing.T, message []byte, dimensions, sources uint8) {
		s := &ipset{}
		if !s.add(message) {
			return
		}
		for _, family := range Families() {
			if key, fits := s.key(ipsetLookup{dimensions: dimensions, sources: sources}, family); fits {
				r := &rule{operations: []operation{lookup{key: key}, verdict{kind: drop}}}
				exercise(t, newTable(family, "nat", 0, oneRule{r, &s.set}))
			}
		}
		if slices.ContainsFunc(s.elements, func(e element) bool { return len(e.low) != s.keySize || len(e.high) != s.keySize }) {
			t.Errorf("the keys differ in size: %+v", s.elements)
		}
	})
}
