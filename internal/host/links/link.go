//go:build linux

package links

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// Link is a device with its addresses, of which each family's main one comes first.
type Link struct {
	Name  string
	Index uint32
	Addrs []netip.Addr
	// Inner marks one that leads to containers, to other nodes' pods, or nowhere.
	Inner bool
}

// AddrsOf lists the link's addresses that are of the same family as another.
func (l *Link) AddrsOf(like netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(l.Addrs), func(addr netip.Addr) bool { return addr.Is4() != like.Is4() })
}

// innerPrefixes begin the names that CNIs and container engines give their links.
var innerPrefixes = []string{
	"cni", "cbr", "docker", "br-", "virbr", "podman", "lxcbr", "lxdbr", "nerdctl", "nomad", "flannel", "cali", "tunl", "vxlan",
	"wireguard.cali", "cilium_", "lxc", "kube-", "ovn-k8s", "antrea-", "weave", "gke",
}

func isInner(link netlink.Link) bool {
	attrs := link.Attrs()
	// The first is OpenShift's bridge to the outside.
	named := attrs.Name != "br-ex" && slices.ContainsFunc(innerPrefixes, func(p string) bool { return strings.HasPrefix(attrs.Name, p) })
	return named || attrs.Flags&net.FlagLoopback != 0 || link.Type() == "dummy"
}

func (t *Table) addToLink(index uint32, inner bool, addr netip.Addr) {
	at, found := slices.BinarySearchFunc(t.Links, index, func(l Link, index uint32) int { return cmp.Compare(l.Index, index) })
	if !found {
		t.Links = slices.Insert(t.Links, at, Link{Name: t.Name(index), Index: index, Inner: inner})
	}
	if len(t.Links[at].Addrs) < maxAddrs {
		t.Links[at].Addrs = append(t.Links[at].Addrs, addr)
	}
}
