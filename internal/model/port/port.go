// Package port is the vocabulary of the three ledgers (claims, sockets and forwards) and the two
// rules that say when entries overlap. It does no I/O.
package port

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Protocol is a transport protocol, spelled as Kubernetes spells it.
type Protocol string

// The protocols that a pod can declare.
const (
	TCP  Protocol = "TCP"
	UDP  Protocol = "UDP"
	SCTP Protocol = "SCTP"
)

// Protocols lists every protocol.
func Protocols() []Protocol { return []Protocol{TCP, UDP, SCTP} }

var protocolNumbers = map[Protocol]uint8{TCP: 6, UDP: 17, SCTP: 132}

// Number is the protocol's in an IP header.
func (p Protocol) Number() uint8 { return protocolNumbers[p] }

// ParseProtocol accepts a protocol's name in any case.
func ParseProtocol(text string) (Protocol, error) {
	for _, protocol := range Protocols() {
		if strings.EqualFold(text, string(protocol)) {
			return protocol, nil
		}
	}
	return "", fmt.Errorf("protocol %q is not TCP, UDP or SCTP", text)
}

// Key names one port of one protocol.
type Key struct {
	Protocol Protocol
	Port     uint16
}

func (k Key) String() string { return strconv.Itoa(int(k.Port)) + "/" + string(k.Protocol) }

// Compare orders keys by number, then protocol.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Port, other.Port), cmp.Compare(k.Protocol, other.Protocol))
}

// At renders the key on an address, as in "TCP 0.0.0.0:53". The zero address is written "*".
func (k Key) At(addr netip.Addr) string {
	place := "*:" + strconv.Itoa(int(k.Port))
	if addr.IsValid() {
		place = netip.AddrPortFrom(addr, k.Port).String()
	}
	if k.Protocol == "" {
		return place
	}
	return string(k.Protocol) + " " + place
}

// ParseNumber reads a port number from 1 to 65535.
func ParseNumber(text string) (uint16, error) {
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return 0, fmt.Errorf("port %q is not a number from 1 to 65535", text)
	}
	return uint16(number), nil
}
