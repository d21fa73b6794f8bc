package port

import "net/netip"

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
