package port

import (
	"net/netip"
	"regexp"
	"strings"
)

// Writer is the program that wrote a forward.
type Writer string

// The writers whose rules are read.
const (
	Portmap Writer = "portmap"
	CRIO    Writer = "cri-o"
	Docker  Writer = "docker"
)

// Store is the kernel facility in which a rule lives, named by the tool that lists it.
type Store string

// The stores of NAT rules.
const (
	IPTablesNFT    Store = "iptables-nft"
	IPTablesLegacy Store = "iptables-legacy"
	NFTables       Store = "nftables"
)

// Forward is a NAT rule that sends a host port's traffic elsewhere.
type Forward struct {
	Key
	// Addr is the address matched. "0.0.0.0" or "::" is every local address of that family.
	Addr   netip.Addr
	Target netip.AddrPort
	Writer Writer
	Store  Store
	// Chain is the chain or map that holds the rule.
	Chain string
	// Sandbox is the id of the pod sandbox as the rule's comment gives it, if it does.
	Sandbox string
	// Network is the name of the CNI network, which portmap gives only in iptables.
	Network string
	// Reached is false when nothing leads traffic from outside to the rule.
	Reached bool
}

// Engine is a program other than Kubernetes that publishes its containers' ports through portmap.
type Engine string

// The engines.
const (
	Nerdctl Engine = "nerdctl"
	Nomad   Engine = "Nomad"
	Podman  Engine = "Podman"
	// OtherEngine is any other caller of the CNI.
	OtherEngine Engine = "CNI"
)

var (
	nerdctlID = regexp.MustCompile(`^.+-([0-9a-f]{64})$`)
	nomadID   = regexp.MustCompile(`^([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// Engine tells from a portmap rule's comment who asked for it, and the container's id as that engine
// takes it. It is empty where that may be Kubernetes, whose sandbox ids are 64 hex digits.
func (f *Forward) Engine() (engine Engine, container string) {
	bare := len(f.Sandbox) == 64 && strings.Trim(f.Sandbox, "0123456789abcdef") == ""
	switch {
	case f.Writer != Portmap:
		return "", ""
	case strings.HasPrefix(f.Network, "podman"):
		return Podman, ShortID(f.Sandbox)
	case bare, f.Sandbox == "":
		return "", ""
	}
	if match := nerdctlID.FindStringSubmatch(f.Sandbox); match != nil {
		return Nerdctl, ShortID(match[1])
	}
	if match := nomadID.FindStringSubmatch(f.Sandbox); match != nil {
		return Nomad, match[1]
	}
	return OtherEngine, f.Sandbox
}

// ShortID is a container's id as engines print it.
func ShortID(id string) string { return id[:min(len(id), 12)] }
