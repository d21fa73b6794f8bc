package cli

import (
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/portdrift/portdrift/internal/object"
	"github.com/portdrift/portdrift/internal/port"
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
	hostname, _ := os.Hostname()
	hostname = strings.ToLower(hostname)
	two := stage.New("a.example", "b.example").Nodes
	for name, r := range map[string]struct {
		nodes []*object.Node
		addrs []netip.Addr
		want  string
	}{
		"no nodes":     {nil, nil, hostname},
		"by name":      {stage.New("a.example", hostname).Nodes, two[0].Addrs, hostname},
		"by address":   {two, two[1].Addrs, "b.example"},
		"the only one": {two[:1], nil, "a.example"},
		"no match":     {two, nil, ""},
	} {
		if got, err := ownName(r.nodes, r.addrs); got != r.want || (err != nil) != (r.want == "") {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, r.want)
		}
	}
}

func TestSignsOfANode(t *testing.T) {
	c := stage.New("plain", "kubelet", "portmap")
	c.Listen("plain", "0.0.0.0:22", stage.Unit("sshd"))
	c.Rule("plain", 80, c.Nodes[0].Addrs[0]).Writer = port.Docker
	c.Listen("kubelet", "0.0.0.0:10250", port.Owner{})
	c.Rule("portmap", 80, c.Nodes[0].Addrs[0])
	for name, snapshot := range c.Snapshots {
		if got := looksLikeNode(snapshot); got != (name != "plain") {
			t.Errorf("%s: taken for a node is %t", name, got)
		}
	}
}
