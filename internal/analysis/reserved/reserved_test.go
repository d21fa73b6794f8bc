package reserved_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/reserved"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

func TestPropose(t *testing.T) {
	listens := func(place string, nodes ...string) func(*stage.Cluster) {
		return func(c *stage.Cluster) {
			for _, node := range nodes {
				c.Listen(node, place, stage.Unit("backup"))
			}
		}
	}
	block := func(to uint16) func(*stage.Cluster) {
		return func(c *stage.Cluster) { c.Block("n1", stage.Unit("backup"), port.Range{From: 10000, To: to}) }
	}
	settled := func(c *stage.Cluster) {
		listens("0.0.0.0:9102", "n1")(c)
		c.Reserve("mine", "n1", 9102)
	}
	inForce, err := reserved.Parse("reserved: [{reason: r, ports: [9100-9102], nodeSelector: {kubernetes.io/hostname: n1}}]")
	if err != nil {
		t.Fatal(err)
	}
	whole, storage := &reserved.Pool{Nodes: 2}, &reserved.Pool{Labels: map[string]string{"role": "storage"}, Nodes: 2}
	const backup, onN1 = "host daemon backup.service ", " map[kubernetes.io/hostname:n1]"
	for name, r := range map[string]struct {
		stage   func(*stage.Cluster)
		options reserved.Options
		want    string
	}{
		"one node":   {listens("0.0.0.0:9102", "n1"), reserved.Options{Pool: whole}, backup + "TCP [9102]" + onN1},
		"every node": {listens("udp 0.0.0.0:9102", "n1", "n2"), reserved.Options{Pool: whole}, backup + "UDP [9102] map[]"},
		"a pool, and one more port on a node": {func(c *stage.Cluster) {
			listens("0.0.0.0:9102", "n1", "n2")(c)
			listens("0.0.0.0:9103", "n1")(c)
		}, reserved.Options{Pool: storage}, backup + "TCP [9102] map[role:storage]; " + backup + "TCP [9103]" + onN1},
		"a hostname that is not the name": {func(c *stage.Cluster) {
			c.Nodes[0].Labels[corev1.LabelHostname] = "ip-10-0-0-1"
			listens("0.0.0.0:9102", "n1")(c)
		}, reserved.Options{}, backup + "TCP [9102] map[kubernetes.io/hostname:ip-10-0-0-1]"},
		"behind a conflict, even on loopback": {func(c *stage.Cluster) {
			listens("127.0.0.1:9102", "n1")(c)
			c.Fail(stage.Crash(c.HostPod("api", "n1", 9102)), "0.0.0.0:9102")
		}, reserved.Options{}, backup + "TCP [9102]" + onN1},
		"loopback":          {listens("127.0.0.1:9102", "n1"), reserved.Options{}, ""},
		"loopback with all": {listens("127.0.0.1:9102", "n1"), reserved.Options{Usual: true}, backup + "TCP [9102]" + onN1},
		"the baseline":      {func(c *stage.Cluster) { c.Listen("n1", "0.0.0.0:22", stage.Unit("sshd")) }, reserved.Options{}, ""},
		"a pod": {func(c *stage.Cluster) { c.Listen("n1", "0.0.0.0:9102", stage.Of(c.HostPod("api", "n1"))) },
			reserved.Options{Usual: true}, ""},
		"an ephemeral port":        {listens("0.0.0.0:40000", "n1"), reserved.Options{Usual: true}, "random backup.service"},
		"a range":                  {block(10999), reserved.Options{}, backup + "UDP [10000-10999]" + onN1},
		"too wide a range":         {block(20000), reserved.Options{}, "wide backup.service"},
		"reserved":                 {settled, reserved.Options{Known: true}, ""},
		"reserved by unknown list": {settled, reserved.Options{}, "mine TCP [9102]" + onN1},
		"installed, not yet there": {listens("0.0.0.0:9102", "n1"), reserved.Options{Known: true, InForce: inForce}, ""},
		"installed for another node": {listens("0.0.0.0:9102", "n2"), reserved.Options{Known: true, InForce: inForce},
			backup + "TCP [9102] map[kubernetes.io/hostname:n2]"},
	} {
		c := stage.New("n1", "n2")
		r.stage(c)
		proposal := reserved.Propose(c.Findings(), r.options)
		var got []string
		for _, e := range proposal.New {
			got = append(got, fmt.Sprintf("%s %s %v %v", e.Reason, e.Protocol, e.Ports, e.NodeSelector))
		}
		for _, daemon := range proposal.Random {
			got = append(got, "random "+daemon)
		}
		for _, daemon := range proposal.TooWide {
			got = append(got, "wide "+daemon)
		}
		if strings.Join(got, "; ") != r.want {
			t.Errorf("%s: got %q, want %q", name, got, r.want)
		}
	}
}
