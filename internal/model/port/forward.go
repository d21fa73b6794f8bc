package port

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"
)

// Forward is a NAT rule that sends a host port's traffic elsewhere.
type Forward struct {
	Key
	// Last is zero, or else the rule takes every port from Port to this one.
	Last uint16
	// Addr is the address matched. "0.0.0.0" or "::" is every local address of that family.
	Addr netip.Addr
	// Target has an unspecified address for a REDIRECT, which keeps the packet on the node. In a rule for
	// many ports, it has port 0 if each keeps its number.
	Target netip.AddrPort
	Writer Writer
	Store  Store
	// Chain is the chain or map that holds the rule.
	Chain string
	// Table and Number are as in a Rule. They are set only where the Writer is Foreign.
	Table  string
	Number uint64
	// Sandbox is the id of the pod sandbox as the rule's comment gives it, if it does.
	Sandbox string
	// Network is the name of the CNI network, which portmap gives only in iptables.
	Network string
	// Reached is false when nothing leads traffic from outside to the rule.
	Reached bool
	// Exempt is zero unless the rule is not Reached because of this earlier one, which accepts the traffic or returns.
	Exempt Rule
	// Ahead marks a rule that sees a packet before the Service proxy's rules do.
	Ahead bool
	// Transit marks a rule for every address that also takes traffic which only passes through the node.
	Transit bool
	// Blanket marks a Foreign rule that does so whatever the source, the destination and the link.
	Blanket bool
	// Partial marks a Foreign rule that takes the traffic of few sources, or has a match that is undecided.
	Partial bool
}

// MaxExempt is how many of a snapshot's forwards name their Exempt rule, so that it fits in a message.
const MaxExempt = 128

// Ports is all the ports that the rule takes.
func (f *Forward) Ports() Range { return Range{From: f.Port, To: max(f.Port, f.Last)} }

// On returns the rule as it applies to one of its ports.
func (f *Forward) On(number uint16) *Forward {
	if f.Last == 0 {
		return f
	}
	one := *f
	one.Port, one.Target = number, netip.AddrPortFrom(f.Target.Addr(), cmp.Or(f.Target.Port(), number))
	return &one
}

// Rule names the rule.
func (f *Forward) Rule() Rule {
	return Rule{Store: f.Store, Table: f.Table, Chain: f.Chain, Number: f.Number, Writer: f.Writer}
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
