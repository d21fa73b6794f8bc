//go:build linux

package netfilter

import (
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
)

// tableWriters is by the name of a table of nftables that one program has to itself.
var tableWriters = map[string]port.Writer{
	"cni_hostport": port.Portmap, "crio-hostports": port.CRIO, "docker-bridges": port.Docker,
	"firewalld": port.Firewalld, "netavark": port.Netavark, "libvirt_network": port.Libvirt, "calico": port.Calico,
	"kube-proxy": port.ServiceProxy, "ovn-kubernetes": port.ServiceProxy,
}

// chainWriters is by the start of the name of a chain of iptables. The first that fits counts.
var chainWriters = []struct {
	writer   port.Writer
	prefixes []string
}{
	{port.Portmap, []string{"CNI-DN-", "CNI-HOSTPORT-"}},
	{port.CRIO, []string{"KUBE-HP-", "KUBE-HOSTPORTS"}},
	// The first is for people's own rules, and the others are those of network policy and of the kubelet.
	{port.OtherWriter, []string{"DOCKER-USER", "DOCKER_", "KUBE-ROUTER-", "KUBE-POD-FW-", "KUBE-NWPLCY-", "KUBE-FIREWALL"}},
	{port.ServiceProxy, []string{"KUBE-", "OVN-KUBE-"}},
	{port.Docker, []string{"DOCKER"}},
	{port.UFW, []string{"ufw-", "ufw6-"}},
	{port.Calico, []string{"cali-"}},
	{port.Netavark, []string{"NETAVARK"}},
	{port.Libvirt, []string{"LIBVIRT_"}},
	{port.Firewalld, []string{
		"PRE_", "IN_", "FWD_", "FWDI_", "FWDO_", "INPUT_direct", "INPUT_ZONES", "INPUT_POLICIES", "FORWARD_direct",
		"FORWARD_ZONES", "FORWARD_IN_ZONES", "FORWARD_POLICIES", "PREROUTING_direct", "PREROUTING_ZONES",
	}},
}

// WriterOf names the program that a chain belongs to.
func (t *Table) WriterOf(chain string) port.Writer {
	if writer, known := tableWriters[t.Name]; known {
		return writer
	}
	for _, candidate := range chainWriters {
		if t.IsIPTables() && slices.ContainsFunc(candidate.prefixes, func(p string) bool { return strings.HasPrefix(chain, p) }) {
			return candidate.writer
		}
	}
	return port.OtherWriter
}

// writerOfRule also knows who decides at the end of a built-in chain, which all programs share: firewalld with
// a last rule that rejects, and ufw or Docker with the policy.
func (t *Table) writerOfRule(chain string, r *rule) port.Writer {
	if !t.IsIPTables() || t.Name != "filter" || !slices.Contains(builtInChains, chain) {
		return t.WriterOf(chain)
	}
	rules := t.chains[chain]
	jumpsTo := func(writer port.Writer) bool {
		return slices.ContainsFunc(rules, func(r *rule) bool { return t.WriterOf(r.ending().chain) == writer })
	}
	switch {
	case r != nil && r.position == len(rules) && r.ending().kind == reject && jumpsTo(port.Firewalld):
		return port.Firewalld
	case r == nil && jumpsTo(port.UFW):
		return port.UFW
	case r == nil && chain == "FORWARD" && jumpsTo(port.Docker):
		return port.Docker
	default:
		return port.OtherWriter
	}
}
