package cli

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

// listen holds a loopback port until the script ends, and names it in the given variable.
func listen(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	ts.Check(err)
	ts.Defer(func() { listener.Close() })
	ts.Setenv(args[0], strconv.Itoa(int(netip.MustParseAddrPort(listener.Addr().String()).Port())))
}

func TestOwnName(t *testing.T) {
	const stranger = "a pod of another cluster"
	for name, r := range map[string]struct {
		// nodes are the cluster's. This machine has the address of addressOf, and the pod of podOf.
		nodes, given, hostname, addressOf, podOf string
		want, refusal                            string
	}{
		"no nodes":                            {hostname: "Here", want: "here"},
		"no nodes, and a name":                {given: "a", hostname: "here", podOf: stranger, want: "a"},
		"by name":                             {nodes: "a b", hostname: "b", addressOf: "a", want: "b"},
		"by address":                          {nodes: "a b", addressOf: "b", want: "b"},
		"by its pods":                         {nodes: "a b", hostname: "a", podOf: "b", want: "b"},
		"the only one":                        {nodes: "a", want: "a"},
		"no match":                            {nodes: "a b", refusal: "say which it is with --node"},
		"--node, with nothing against it":     {nodes: "a b", given: "b", want: "b"},
		"--node is right":                     {nodes: "a b", given: "b", hostname: "a", podOf: "b", want: "b"},
		"--node against its name":             {nodes: "a b", given: "b", hostname: "a", refusal: "the node a (it has that name) and not b"},
		"--node against its address":          {nodes: "a b", given: "b", addressOf: "a", refusal: "the node a (it has that node's address)"},
		"--node against its pods":             {nodes: "a b", given: "b", podOf: "a", refusal: "the node a (it runs that node's pods)"},
		"--node is a name that no node has":   {nodes: "a b", given: "typo", addressOf: "a", refusal: "and not typo"},
		"--node is a node of another cluster": {nodes: "a b", given: "b", podOf: stranger, refusal: "another node or cluster"},
		"beside a cluster of one":             {nodes: "a", podOf: stranger, refusal: "another node or cluster"},
		"itself, with only a leftover on":     {nodes: "a b", addressOf: "a", podOf: stranger, want: "a"},
	} {
		c, here := stage.New(strings.Fields(r.nodes)...), &port.Snapshot{}
		if at := slices.IndexFunc(c.Nodes, func(n *object.Node) bool { return n.Name == r.addressOf }); at >= 0 {
			here.Network.Addrs = c.Nodes[at].Addrs
		}
		if r.podOf == stranger {
			here.Sockets = []port.Socket{{Owner: port.Owner{PodUID: "1-2-3"}}}
		} else if r.podOf != "" {
			here.Sockets = []port.Socket{{Owner: stage.Of(c.HostPod("web", r.podOf))}}
		}
		got, err := ownName(r.given, r.hostname, c.Set, here)
		if got != r.want || (err != nil) != (r.refusal != "") || !strings.Contains(fmt.Sprint(err), r.refusal) {
			t.Errorf("%s: got %q (%v), want %q (%s)", name, got, err, r.want, r.refusal)
		}
	}
}

func TestOwnNameAmongPodsAlone(t *testing.T) {
	c := stage.New("a", "b")
	pod := c.HostPod("web", "b")
	pod.IPs = c.Nodes[1].Addrs
	set, leftover := object.Set{Pods: c.Pods}, []port.Socket{{Owner: port.Owner{PodUID: "1-2-3"}}}
	for _, given := range []string{"", "b"} {
		if name, err := ownName(given, "a", set, &port.Snapshot{Sockets: leftover}); err == nil {
			t.Errorf("with --node %q, a machine that runs other pods is taken for %s", given, name)
		}
		if name, err := ownName(given, "a", set, &port.Snapshot{Sockets: leftover, Network: port.Network{Addrs: pod.IPs}}); name != "b" {
			t.Errorf("with --node %q, the pod's own machine is taken for %q (%v)", given, name, err)
		}
	}
}

func TestSignsOfANode(t *testing.T) {
	c := stage.New("plain", "kubelet", "portmap")
	c.Listen("plain", "0.0.0.0:22", stage.Unit("sshd"))
	c.Rule("plain", 80, c.Nodes[0].Addrs[0]).Writer = port.Docker
	c.Rule("plain", 81, c.Nodes[0].Addrs[0]).Network = "podman"
	c.Rule("plain", 82, c.Nodes[0].Addrs[0]).Writer = port.Firewalld
	c.Listen("kubelet", "0.0.0.0:10250", port.Owner{})
	c.Rule("portmap", 80, c.Nodes[0].Addrs[0])
	for name, snapshot := range c.Snapshots {
		if got := looksLikeNode(snapshot); got != (name != "plain") {
			t.Errorf("%s: taken for a node is %t", name, got)
		}
	}
}
