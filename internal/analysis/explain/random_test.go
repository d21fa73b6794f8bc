package explain_test

import (
	"flag"
	"net/netip"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

const defaultChecks = "3000"

// The defaults are the same cases on every run. -rapid.seed and -rapid.checks give others.
func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", defaultChecks) != nil {
		panic("rapid has no such flags")
	}
	m.Run()
}

func pick[T any](t *rapid.T, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

// randomCluster is a small cluster in which many things meet on few ports.
type randomCluster struct {
	*stage.Cluster
	t *rapid.T
	// keys are the ports in use, of which one is in the ephemeral range.
	keys []port.Key
	// dualStack means that pods have both families, and so hostPorts have two rules.
	dualStack bool
}

func drawCluster(t *rapid.T) *randomCluster {
	protocol := pick(t, "protocol", port.TCP, port.TCP, port.UDP)
	c := &randomCluster{
		Cluster: stage.New("n1", "n2"), t: t, dualStack: pick(t, "dual-stack cluster", false, true),
		keys: []port.Key{{Protocol: protocol, Port: 30080}, {Protocol: protocol, Port: 40000}},
	}
	for _, node := range c.Nodes {
		c.podOnNetwork("coredns", node.Name)
	}
	c.Snapshots["n1"].Proxy = pick(t, "proxy", proxies...)
	for range rapid.IntRange(0, 6).Draw(t, "things") {
		things := []func(node string, key port.Key){
			c.addDaemon, c.addDaemon, c.addConnection, c.addHostPod, c.addHostPod, c.addHostPort, c.addHostPort,
			c.addStaleRule, c.addDockerPort, c.addPendingPod, c.addService, c.addService,
		}
		things[rapid.IntRange(0, len(things)-1).Draw(t, "thing")](pick(t, "node", "n1", "n1", "n2"), c.key())
	}
	return c
}

// hideSomething turns a source into a gap, or leaves the cluster as it is.
func (c *randomCluster) hideSomething() {
	if source := pick(c.t, "gap", "", "", "", port.SourceOwners, port.SourceForwards, port.SourceSockets, port.SourceBinds); source != "" {
		c.Unread("n1", source, "hidden")
	}
}

func (c *randomCluster) key() port.Key { return pick(c.t, "key", c.keys...) }

func (c *randomCluster) name() string { return "w" + strconv.Itoa(len(c.Pods)+len(c.Services)) }

// bind is a socket as programs make them: most on the dual-stack wildcard.
func (c *randomCluster) bind(key port.Key) port.Bind {
	addr := pick(c.t, "address", "::", "::", "::", "0.0.0.0", "0.0.0.0", "127.0.0.1", "127.0.0.53", "::1", "192.0.2.1", "fd00::1")
	return port.Bind{Key: key, Addr: netip.MustParseAddr(addr), Stack: pick(c.t, "stack", port.DualStack, port.DualStack, port.V6Only)}
}

func (c *randomCluster) claim(key port.Key) port.Claim {
	hostIP := pick(c.t, "hostIP", "", "", "", "", "0.0.0.0", "127.0.0.1", "192.0.2.1", "::", "fd00::1")
	return port.Claim{Key: key, HostIP: hostIP, ContainerPort: key.Port, Container: "main"}
}

func (c *randomCluster) listen(node string, bind port.Bind, owner port.Owner) {
	s := bind.Listener()
	s.Owner, s.Since = owner, stage.Now.Add(-time.Hour)
	c.Snapshots[node].Sockets = append(c.Snapshots[node].Sockets, *s)
}

// podOnNetwork adds a pod on the pod network.
func (c *randomCluster) podOnNetwork(name, node string) *object.Pod {
	pod := c.Pod(name, node)
	if c.dualStack {
		pod.IPs = append(pod.IPs, netip.AddrFrom16([16]byte{0: 0xfd, 1: 0x44, 15: pod.IPs[0].As4()[3]}))
	}
	return pod
}

// forward adds the rules that portmap writes for a claim.
func (c *randomCluster) forward(pod *object.Pod, claim port.Claim) {
	for _, ip := range pod.IPs {
		addr := claim.Addr()
		switch {
		case addr.IsValid() && addr.Is4() != ip.Is4():
			continue
		case !addr.IsValid() && ip.Is4():
			addr = netip.IPv4Unspecified()
		case !addr.IsValid():
			addr = netip.IPv6Unspecified()
		}
		rule := c.Rule(pod.Node, claim.Port, ip)
		rule.Key, rule.Addr = claim.Key, addr
	}
}

func (c *randomCluster) addDaemon(node string, key port.Key) {
	c.listen(node, c.bind(key), stage.Unit(pick(c.t, "daemon", "nginx", "dnsmasq", "kube-proxy")))
}

func (c *randomCluster) addConnection(node string, key port.Key) {
	c.Hold(node, "192.0.2.1:1", pick(c.t, "state", port.Connected, port.Bound), stage.Unit("backup")).Key = key
}

func (c *randomCluster) addHostPod(node string, key port.Key) {
	pod, bind := c.HostPod(c.name(), node), c.bind(key)
	pod.Endpoint = &object.Endpoint{Labels: []string{"app=" + pick(c.t, "app", "a", "b")}}
	if pick(c.t, "declared", true, true, false) {
		pod.Claims = []port.Claim{{Key: key, ContainerPort: key.Port, Container: "main"}}
	}
	switch pick(c.t, "fate", "serves", "serves", "serves", "idles", "fails", "crashes", "leaves a process") {
	case "serves":
		c.listen(node, bind, stage.Of(pod))
	case "fails":
		place := netip.AddrPortFrom(bind.Addr, key.Port).String()
		if key.Protocol == port.UDP {
			place = "udp " + place
		}
		c.Fail(stage.Crash(pod), place)
	case "crashes":
		stage.Crash(pod)
	case "leaves a process":
		c.listen(node, bind, stage.Of(stage.Crash(pod)))
	}
}

func (c *randomCluster) addHostPort(node string, key port.Key) {
	pod := c.podOnNetwork(c.name(), node)
	pod.Claims = []port.Claim{c.claim(key)}
	if pick(c.t, "forwarded", true, true, true, false) {
		c.forward(pod, pod.Claims[0])
	}
}

func (c *randomCluster) addStaleRule(node string, key port.Key) {
	c.Rule(node, key.Port, netip.MustParseAddr("10.244.0.250")).Key = key
}

func (c *randomCluster) addDockerPort(node string, key port.Key) {
	rule := c.Rule(node, key.Port, netip.MustParseAddr("172.17.0.2"))
	rule.Key, rule.Writer, rule.Addr = key, port.Docker, netip.MustParseAddr(pick(c.t, "published on", "0.0.0.0", "127.0.0.1"))
	c.listen(node, port.Bind{Key: key, Addr: rule.Addr}, port.Owner{PID: 9, Process: "docker-proxy", ProxyTo: rule.Target})
}

func (c *randomCluster) addPendingPod(node string, key port.Key) {
	pod := c.Pod(c.name(), "")
	pod.Claims, pod.Placement.NodeSelector = []port.Claim{c.claim(key)}, map[string]string{corev1.LabelHostname: node}
}

func (c *randomCluster) addService(_ string, key port.Key) {
	c.Services = append(c.Services, c.service(key))
}

func (c *randomCluster) service(key port.Key) *object.Service {
	service := &object.Service{
		Namespace: stage.Namespace, Name: c.name(), Type: corev1.ServiceTypeLoadBalancer, Selector: map[string]string{"app": "a"},
		Ports:    []object.ServicePort{{Protocol: key.Protocol, Port: key.Port, Target: key.Port}},
		Families: []corev1.IPFamily{corev1.IPv4Protocol},
	}
	if c.dualStack && pick(c.t, "dual-stack Service", false, true) {
		service.Families = append(service.Families, corev1.IPv6Protocol)
	}
	switch pick(c.t, "exposure", "node port", "node port", "external address", "health check") {
	case "node port":
		service.Ports[0].NodePort = key.Port
	case "external address":
		service.Addrs = c.Nodes[0].Addrs
	default:
		service.HealthCheckPort = key.Port
	}
	return service
}
