//go:build linux

package forward

import (
	"regexp"

	"github.com/portdrift/portdrift/internal/model/port"
)

// The table and the hook of iptables in which forwards are.
const iptablesTable, iptablesHook = "nat", "PREROUTING"

// roots has, by table, the chains of published ports. They are read even when nothing leads to them.
var roots = map[string][]string{
	iptablesTable:    {"CNI-HOSTPORT-DNAT", "KUBE-HOSTPORTS", "DOCKER", "DOCKER-INGRESS"},
	"cni_hostport":   {"hostip_hostports", "hostports"},
	"crio-hostports": {"hostports"},
	"docker-bridges": {"nat-prerouting-and-output"},
}

func hasPrefix(name []byte, prefix string) bool {
	return len(name) >= len(prefix) && string(name[:len(prefix)]) == prefix
}

// isLeaf matches the iptables chains that hold the DNAT rules of one sandbox or port.
func isLeaf(chain []byte) bool { return hasPrefix(chain, "CNI-DN-") || hasPrefix(chain, "KUBE-HP-") }

var (
	portmapComment = regexp.MustCompile(`^dnat name: \\?"([^"\\]*).* id: \\?"([^"\\]+)`)
	crioComment    = regexp.MustCompile(` hostport (\d+)$`)
)

// sandboxOf finds the pod sandbox and CNI network of a rule. Only portmap writes them: in nftables on the rule, and
// in iptables on the jump to its chain.
func sandboxOf(r port.Rule, jumpComment string) (id, network string) {
	if r.Writer == port.Portmap && r.Store == port.NFTables {
		return r.Comment, ""
	}
	if match := portmapComment.FindStringSubmatch(jumpComment); match != nil {
		return match[2], match[1]
	}
	return "", ""
}

// portFromComment finds the port in CRI-O's comment. Once the jump to a chain is deleted, only the comment has
// it.
func portFromComment(comment string) (number uint16) {
	if match := crioComment.FindStringSubmatch(comment); match != nil {
		number, _ = port.ParseNumber(match[1])
	}
	return number
}
