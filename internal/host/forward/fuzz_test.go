//go:build linux

package forward

import (
	"encoding/binary"
	"testing"

	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

func legacyEntry(target string, revision byte, data []byte, protocol byte, matches ...[]byte) []byte {
	layout := entryLayouts[ipv4]
	entry := make([]byte, layout.size)
	entry[layout.protocol] = protocol
	for _, m := range matches {
		entry = append(entry, m...)
	}
	binary.NativeEndian.PutUint16(entry[layout.targetOffset:], uint16(len(entry)))
	entry = append(entry, legacyExtension(target, revision, data)...)
	binary.NativeEndian.PutUint16(entry[layout.targetOffset+2:], uint16(len(entry)))
	return entry
}

func legacyExtension(name string, revision byte, data []byte) []byte {
	header := make([]byte, extensionHeader)
	binary.NativeEndian.PutUint16(header, uint16(extensionHeader+len(data)))
	copy(header[2:], name)
	header[extensionHeader-1] = revision
	return append(header, data...)
}

func FuzzLegacyTable(f *testing.F) {
	marshal := func(revision uint32, info xt.InfoAny) []byte {
		data, err := xt.Marshal(ipv4.xt(), revision, info)
		if err != nil {
			f.Fatal(err)
		}
		return data
	}
	head := legacyEntry(chainHead, 0, []byte("DOCKER\x00\x00"), 0)
	prerouting := len(legacyEntry("", 0, make([]byte, 4), 0))
	blob := append(legacyEntry("", 0, binary.NativeEndian.AppendUint32(nil, uint32(prerouting+len(head))), 0), head...)
	target := &xt.NatRange{MinIP: []byte{172, 17, 0, 2}, MaxIP: []byte{172, 17, 0, 2}, MinPort: 8080}
	blob = append(blob, legacyEntry("DNAT", 1, marshal(1, target), unix.IPPROTO_TCP,
		legacyExtension("multiport", 1, append([]byte{1, 1}, make([]byte, 46)...)),
		legacyExtension("tcp", 0, marshal(0, &xt.Tcp{DstPorts: [2]uint16{80, 80}})))...)
	forwards, _, err := decodeLegacy(ipv4, blob, 0, uint32(prerouting))
	if err != nil || render(forwards) != "TCP 0.0.0.0:80 > 172.17.0.2:8080 docker DOCKER\n" {
		f.Fatalf("the seed decodes to %v, %v", forwards, err)
	}
	f.Add(blob, uint32(0), uint32(prerouting))
	f.Fuzz(func(t *testing.T, blob []byte, start, end uint32) {
		for _, family := range []family{ipv4, ipv6} {
			forwards, _, _ := decodeLegacy(family, blob, start, end)
			wantComplete(t, forwards)
		}
	})
}

func wantComplete(t *testing.T, forwards []port.Forward) {
	t.Helper()
	for _, f := range forwards {
		if f.Port == 0 || f.Protocol == "" || f.Writer == "" || !f.Target.IsValid() || f.Addr.Is4() != f.Target.Addr().Is4() {
			t.Errorf("incomplete forward %+v", f)
		}
	}
}

// oneChain has the same rules in every chain and map.
type oneChain []rule

func (c oneChain) chain(string) ([]rule, error)    { return c, nil }
func (c oneChain) elements(string) ([]rule, error) { return c, nil }

func FuzzNFTRule(f *testing.F) {
	f.Add([]byte{6}, []byte{0, 80}, []byte{10, 0, 0, 2, 31, 144, 0, 0}, []byte{0, 2, 'a', 0}, uint32(1), uint32(9),
		"comment", int8(-1))
	f.Add([]byte{6, 0, 0, 0, 0, 80, 0, 0}, []byte{}, make([]byte, 8), []byte{0, 255}, uint32(23), uint32(24), "sctp", int8(-3))
	f.Fuzz(func(t *testing.T, protocol, number, value, userData []byte, addrRegister, portRegister uint32,
		match string, verdict int8) {
		for _, family := range []family{ipv4, ipv6} {
			element, _ := decodeElement(family, protocol, value)
			rules := oneChain{element, decodeNFTRule(family, []expr.Any{
				&expr.Match{Name: match, Info: new(xt.Unknown(userData))},
				&expr.Meta{Key: expr.MetaKeyL4PROTO}, &expr.Cmp{Data: protocol},
				&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: 2}, &expr.Cmp{Data: number},
				&expr.Immediate{Register: addrRegister, Data: value},
				&expr.NAT{Type: expr.NATTypeDestNAT, RegAddrMin: addrRegister, RegProtoMin: portRegister},
			}, userData), decodeNFTRule(family, []expr.Any{&expr.Verdict{Kind: expr.VerdictKind(verdict), Chain: match}}, nil)}
			forwards, _ := walk(rules, nftLayouts["cni_hostport"], family, true, nil)
			wantComplete(t, forwards)
		}
	})
}
