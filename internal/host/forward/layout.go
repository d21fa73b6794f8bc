//go:build linux

package forward

import (
	"regexp"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
)

// layout is where the known writers keep their rules in one table.
type layout struct {
	store port.Store
	// hook is the chain that prerouting calls.
	hook string
	// roots are the chains to read even when nothing leads to them.
	roots []string
	// writer is empty for the table that all users of iptables share.
	writer port.Writer
}

const iptablesTable = "nat"

func iptablesLayout(store port.Store) layout {
	return layout{
		store: store, hook: "PREROUTING",
		roots: []string{"CNI-HOSTPORT-DNAT", "KUBE-HOSTPORTS", "DOCKER", "DOCKER-INGRESS"},
	}
}

// nftLayouts is by table name.
var nftLayouts = map[string]layout{
	iptablesTable:    iptablesLayout(port.IPTablesNFT),
	"cni_hostport":   {port.NFTables, "prerouting", []string{"hostip_hostports", "hostports"}, port.Portmap},
	"crio-hostports": {port.NFTables, "prerouting", []string{"hostports"}, port.CRIO},
	"docker-bridges": {port.NFTables, "nat-PREROUTING", []string{"nat-prerouting-and-output"}, port.Docker},
}

// The iptables chains of which there is one for each sandbox or port.
const (
	portmapPrefix = "CNI-DN-"
	crioPrefix    = "KUBE-HP-"
)

// writerOf is empty for a chain of an unknown program, whose DNAT rules are not host ports.
func (l layout) writerOf(chain string) port.Writer {
	switch {
	case l.writer != "":
		return l.writer
	case strings.HasPrefix(chain, portmapPrefix):
		return port.Portmap
	case strings.HasPrefix(chain, crioPrefix):
		return port.CRIO
	case chain == "DOCKER", chain == "DOCKER-INGRESS":
		return port.Docker
	}
	return ""
}

func hasPrefix(name []byte, prefix string) bool {
	return len(name) >= len(prefix) && string(name[:len(prefix)]) == prefix
}

// isLeaf matches the chains that hold the DNAT rules of one sandbox or port.
func isLeaf(chain []byte) bool {
	return hasPrefix(chain, portmapPrefix) || hasPrefix(chain, crioPrefix)
}

// isKubeProxyChain matches the chains whose number grows with the cluster's Services. They lead to no host
// port, and no walk enters them.
func isKubeProxyChain(chain []byte) bool {
	return hasPrefix(chain, "KUBE-") && !hasPrefix(chain, crioPrefix) && string(chain) != "KUBE-HOSTPORTS"
}

var (
	portmapComment = regexp.MustCompile(`^dnat name: \\?"([^"\\]*).* id: \\?"([^"\\]+)`)
	crioComment    = regexp.MustCompile(` hostport (\d+)$`)
)

// sandbox is the pod sandbox and CNI network that a rule belongs to.
type sandbox struct{ id, network string }

// sandboxFromComment finds the sandbox in a comment. Only portmap writes it there.
func (l layout) sandboxFromComment(comment string) sandbox {
	if l.writer == port.Portmap {
		return sandbox{id: comment}
	}
	if match := portmapComment.FindStringSubmatch(comment); match != nil {
		return sandbox{id: match[2], network: match[1]}
	}
	return sandbox{}
}

// portFromComment finds the port in CRI-O's comment. Once the jump to a chain is deleted, only the comment has
// it.
func portFromComment(comment string) (number uint16) {
	if match := crioComment.FindStringSubmatch(comment); match != nil {
		number, _ = port.ParseNumber(match[1])
	}
	return number
}
