//go:build linux

package forward

import (
	"bytes"
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

// field is the part of the packet that the last expression loaded.
type field uint8

const (
	otherField field = iota
	protocolField
	addrField
	// maskedAddrField is the destination, less the bits outside a prefix.
	maskedAddrField
	portField
)

// registers mirrors struct nft_regs, in which the 16-byte and the 4-byte registers overlap.
type registers [80]byte

func (r *registers) at(register uint32) []byte {
	switch {
	case register >= unix.NFT_REG_1 && register <= unix.NFT_REG_4:
		return r[16*register:]
	case register >= unix.NFT_REG32_00 && register <= unix.NFT_REG32_15:
		return r[16+4*(register-unix.NFT_REG32_00):]
	}
	return nil
}

// decodeNFTRule reads the expressions of a rule, whether nft or iptables-nft wrote it.
func decodeNFTRule(f family, expressions []expr.Any, userData []byte) (r rule) {
	r.comment = commentFromUserData(userData)
	var loaded field
	var values registers
	var lookup string
	for _, expression := range expressions {
		compared := loaded
		loaded = otherField
		switch e := expression.(type) {
		case *expr.Meta:
			if e.Key == expr.MetaKeyL4PROTO {
				loaded = protocolField
			}
		case *expr.Payload:
			loaded = fieldOf(f, e)
		case *expr.Bitwise:
			r.hasOtherConditions = true
			if compared == addrField {
				loaded = maskedAddrField
			}
		case *expr.Cmp:
			r.compare(f, compared, e)
		case *expr.Immediate:
			copy(values.at(e.Register), e.Data)
		case *expr.Lookup:
			if e.IsDestRegSet {
				lookup = e.SetName
			} else {
				r.hasOtherConditions = true
			}
		case *expr.NAT:
			r.setNAT(f, e, &values, lookup)
		case *expr.Verdict:
			r.action, r.name = actionOf(e.Kind), e.Chain
		case *expr.Match:
			r.addMatch(e.Name, e.Info)
		case *expr.Target:
			r.setTarget(f, e.Name, e.Info)
		case *expr.Counter, *expr.Log:
		default:
			r.hasOtherConditions = true
		}
	}
	return r
}

// commentFromUserData reads the list of type, length and value that tools keep with a rule. The kernel does
// not check it.
func commentFromUserData(data []byte) string {
	for len(data) >= 2 && len(data) >= 2+int(data[1]) {
		end := 2 + int(data[1])
		if userdata.Type(data[0]) == userdata.TypeComment {
			return string(bytes.TrimRight(data[2:end], "\x00"))
		}
		data = data[end:]
	}
	return ""
}

func fieldOf(f family, load *expr.Payload) field {
	protocolOffset, addrOffset := uint32(9), uint32(16)
	if f == ipv6 {
		protocolOffset, addrOffset = 6, 24
	}
	switch {
	case load.Base == expr.PayloadBaseTransportHeader && load.Offset == 2:
		return portField
	case load.Base == expr.PayloadBaseNetworkHeader && load.Offset == protocolOffset:
		return protocolField
	case load.Base == expr.PayloadBaseNetworkHeader && load.Offset == addrOffset:
		return addrField
	}
	return otherField
}

func (r *rule) compare(f family, loaded field, test *expr.Cmp) {
	switch equal := test.Op == expr.CmpOpEq; {
	case equal && loaded == protocolField && len(test.Data) == 1:
		r.protocol = test.Data[0]
	case equal && loaded == addrField && len(test.Data) == f.addrLen():
		r.addr = f.addr(test.Data)
	case equal && loaded == portField && len(test.Data) == 2:
		r.ports = port.Ranges{port.One(binary.BigEndian.Uint16(test.Data))}
	case test.Op == expr.CmpOpNeq && (loaded == addrField || loaded == maskedAddrField):
		r.excludesAddrs, r.hasOtherConditions = true, true
	default:
		r.hasOtherConditions = true
	}
}

func (r *rule) setNAT(f family, nat *expr.NAT, values *registers, lookup string) {
	if nat.Type != expr.NATTypeDestNAT {
		return
	}
	if lookup != "" {
		r.action, r.name = translateByMap, lookup
		return
	}
	var number uint16
	if raw := values.at(nat.RegProtoMin); raw != nil {
		number = binary.BigEndian.Uint16(raw)
	}
	r.action, r.target = translate, netip.AddrPortFrom(f.addr(values.at(nat.RegAddrMin)), number)
}

func actionOf(verdict expr.VerdictKind) action {
	switch verdict {
	case expr.VerdictJump:
		return jump
	case expr.VerdictGoto:
		return goTo
	case expr.VerdictReturn:
		return leaveChain
	case expr.VerdictAccept, expr.VerdictDrop:
		return leaveTable
	}
	return proceed
}

// decodeElement reads an element of CRI-O's maps, from [address .] protocol . port to
// address . port. Each part is padded to four bytes.
func decodeElement(f family, key, value []byte) (r rule, ok bool) {
	const protocolAndPort = 8
	if len(key) == f.addrLen()+protocolAndPort {
		r.addr, key = f.addr(key), key[f.addrLen():]
	}
	if len(key) != protocolAndPort || len(value) != f.addrLen()+4 {
		return rule{}, false
	}
	r.protocol, r.ports = key[0], port.Ranges{port.One(binary.BigEndian.Uint16(key[4:]))}
	r.action, r.target = translate, netip.AddrPortFrom(f.addr(value), binary.BigEndian.Uint16(value[f.addrLen():]))
	return r, true
}
