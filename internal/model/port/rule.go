package port

// Writer is the program that wrote a rule.
type Writer string

// The writers of containers' published ports.
const (
	Portmap Writer = "portmap"
	CRIO    Writer = "cri-o"
	Docker  Writer = "docker"
	Cilium  Writer = "cilium"
)

// The other writers.
const (
	// OtherWriter is a script, a person, or a program that is not known.
	OtherWriter Writer = "other"
	Firewalld   Writer = "firewalld"
	UFW         Writer = "ufw"
	Netavark    Writer = "netavark"
	Libvirt     Writer = "libvirt"
	Calico      Writer = "calico"
	// ServiceProxy is kube-proxy, or what stands in for it. Its rules are no Forwards.
	ServiceProxy Writer = "kube-proxy"
)

// Foreign reports whether the writer's forwards are not those of pods or of Docker's containers.
func (w Writer) Foreign() bool { return w != Portmap && w != CRIO && w != Docker && w != Cilium }

// Store is the kernel facility in which a rule lives, named by the tool that lists it.
type Store string

// The stores of rules.
const (
	IPTablesNFT    Store = "iptables-nft"
	IPTablesLegacy Store = "iptables-legacy"
	NFTables       Store = "nftables"
	BPFMap         Store = "bpf"
)

// Rule names one rule in the kernel, or the policy of a chain. The zero Rule is none.
type Rule struct {
	Store Store
	// Table is as its tool takes it: "filter" in iptables, and "inet firewalld" in nftables.
	Table string
	Chain string
	// Number is the rule's position from 1 in iptables, and its handle in nftables. It is 0 for a policy.
	Number  uint64
	Writer  Writer
	Comment string
}

// IsZero reports whether there is no rule.
func (r Rule) IsZero() bool { return r.Store == "" }
