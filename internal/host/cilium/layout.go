//go:build linux

package cilium

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
)

// The layouts are those of lb4_key, lb4_service, lb4_backend and their lb6 twins in Cilium 1.14 to 1.20.
// Addresses and ports are in network order, and other numbers in the machine's.
//
//	service key    address, port (2), slot (2), protocol, scope, padding (2)
//	service value  backend id (4), backend count (2), reverse NAT index (2), flags, more flags, 2 more bytes
//	backend key    backend id (4)
//	backend value  address, port (2), 6 more bytes
type (
	serviceKey4  [12]byte
	serviceKey6  [24]byte
	serviceValue [12]byte
)

// layout is a map that we can decode.
type layout struct {
	name               string
	version            int
	keySize, valueSize uint32
}

func (l layout) pin() string { return fmt.Sprintf("%s_v%d", l.name, l.version) }

// family is the maps of one IP version.
type family struct {
	services, backends layout
	addrSize           int
	listHeads          func(services *ebpf.Map) ([]head, error)
}

var (
	ipv4 = family{
		services: layout{"cilium_lb4_services", 2, 12, 12}, backends: layout{"cilium_lb4_backends", 3, 4, 12},
		addrSize: 4, listHeads: listHeads[serviceKey4],
	}
	ipv6 = family{
		services: layout{"cilium_lb6_services", 2, 24, 12}, backends: layout{"cilium_lb6_backends", 3, 4, 24},
		addrSize: 16, listHeads: listHeads[serviceKey6],
	}
	families = []family{ipv4, ipv6}
)

type serviceKey interface {
	serviceKey4 | serviceKey6
	bytes() []byte
}

func (k serviceKey4) bytes() []byte { return k[:] }
func (k serviceKey6) bytes() []byte { return k[:] }

func (v *serviceValue) backendID() uint32    { return binary.NativeEndian.Uint32(v[0:]) }
func (v *serviceValue) backendCount() uint16 { return binary.NativeEndian.Uint16(v[4:]) }
func (v *serviceValue) isHostPort() bool     { return v[8]&0x08 != 0 }
func (v *serviceValue) isLoopback() bool     { return v[9]&0x08 != 0 }

// head is slot 0 of a hostPort. The slots from 1 name its backends.
type head struct {
	key   []byte
	value serviceValue
}

const (
	anyProtocol   = 0
	externalScope = 0
)

// decodeHead returns false for a backend's slot, and for what a packet from outside never meets.
func (f family) decodeHead(h head) (entry, bool) {
	at, rest := f.decodeEndpoint(h.key), h.key[f.addrSize+2:]
	slot, protocol, scope := binary.NativeEndian.Uint16(rest), rest[2], rest[3]
	e := entry{frontend: frontend{addr: at.Addr(), port: at.Port(), protocol: protocol}, loopback: h.value.isLoopback()}
	return e, slot == 0 && scope == externalScope && at.Port() != 0
}

// slotKey is the key of another slot of the head's hostPort.
func (f family) slotKey(h head, slot uint16) []byte {
	key := slices.Clone(h.key)
	binary.NativeEndian.PutUint16(key[f.addrSize+2:], slot)
	return key
}

// decodeEndpoint reads the address and port with which a service key and a backend value begin.
func (f family) decodeEndpoint(raw []byte) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(raw[:f.addrSize])
	return netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(raw[f.addrSize:]))
}
