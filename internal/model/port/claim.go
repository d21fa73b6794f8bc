package port

import (
	"net/netip"
	"slices"
)

// Claim is a host port that a pod declares: a hostPort, or on the host network any containerPort.
type Claim struct {
	Key
	// HostIP is the text as written. The scheduler never parses it, and the API server accepts
	// text that is no address.
	HostIP        string
	ContainerPort uint16
	Container     string
	// Sidecar marks a restartable init container. The kubelet forwards none of its ports.
	Sidecar bool
}

const anyIPv4 = "0.0.0.0"

// Clashes is the scheduler's overlap rule. It compares the addresses as text, so "::" is no
// wildcard, "0.0.0.0" covers IPv6 too, and two spellings of one address differ.
func (c Claim) Clashes(other Claim) bool {
	isWildcard := func(ip string) bool { return ip == "" || ip == anyIPv4 }
	return c.Key == other.Key && (c.HostIP == other.HostIP || isWildcard(c.HostIP) || isWildcard(other.HostIP))
}

// Addr is the declared address. It is the zero Addr, which stands for every address of both
// families, when HostIP is empty or no address.
func (c Claim) Addr() netip.Addr {
	if c.HostIP == "" {
		return netip.Addr{}
	}
	addr, _ := netip.ParseAddr(c.HostIP)
	return addr.Unmap().WithZone("")
}

// Bind is what a container on the host network is expected to bind. A hostIP of 0.0.0.0 narrows
// nothing: a program that is told to listen there often gets a dual-stack socket, as Go's do.
func (c Claim) Bind() Bind {
	if c.HostIP == anyIPv4 {
		return Bind{Key: c.Key}
	}
	return Bind{Key: c.Key, Addr: c.Addr()}
}

// KeysOf lists the claims' keys, in order and each once.
func KeysOf(claims []Claim) []Key {
	keys := make([]Key, len(claims))
	for i, claim := range claims {
		keys[i] = claim.Key
	}
	slices.SortFunc(keys, Key.Compare)
	return slices.Compact(keys)
}
