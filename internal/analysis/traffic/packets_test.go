//go:build linux

package traffic_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/traffic"
	"github.com/portdrift/portdrift/internal/host"
	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/view"
	"github.com/portdrift/portdrift/internal/testenv"
)

// Each mix has a port of its own, each rule a container port, and each packet a source port.
const firstMixPort, firstContainerPort, firstSourcePort = 1000, 5000, 10000

const (
	podCount = 3
	// Rules are slow to write, so only the first mixes have them.
	mixCount, mixesWithRules = 300, 60
)

// A choice that is listed several times is that much more likely.
var (
	listenAddrs = []string{
		"0.0.0.0", "0.0.0.0", "0.0.0.0", nodeIPv4, secondIPv4, "127.0.0.1", "127.0.0.53",
		"::", "::", "::", "::1", nodeIPv6,
	}
	devices      = []string{"", "", "", "lo", "eth0"}
	hostIPs      = []string{"", "", "0.0.0.0", nodeIPv4, secondIPv4, "127.0.0.1", "::", "::1", nodeIPv6}
	destinations = []string{nodeIPv4, secondIPv4, spareIPv4, "127.0.0.1", "127.0.0.53", nodeIPv6, spareIPv6, "::1"}
	reuseNames   = map[int]string{0: "no reuse", unix.SO_REUSEADDR: "SO_REUSEADDR", unix.SO_REUSEPORT: "SO_REUSEPORT"}
	originNames  = map[traffic.Origin]string{traffic.FromOutside: "outside", traffic.FromNode: "the node"}
)

// Set PORTDRIFT_TEST_SEED to try other mixes.
func TestFollowNamesWhoGetsRealPackets(t *testing.T) {
	testenv.Root(t)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("PORTDRIFT_TEST_SEED"), "1"), 10, 64)
	hosttest.Must(t, err)
	for i, store := range []port.Store{port.IPTablesNFT, port.IPTablesLegacy, port.NFTables} {
		t.Run(string(store), func(t *testing.T) {
			t.Parallel()
			if hosttest.Isolated(t, "ip") {
				t.Logf("seed %d", seed)
				testStore(t, store, rand.New(rand.NewPCG(seed, uint64(i))))
			}
		})
	}
}

func testStore(t *testing.T, store port.Store, random *rand.Rand) {
	plugin := newPortmap(t, store)
	network := newNetwork(t, podCount)
	mixes := make([]*mix, mixCount)
	for i := range mixes {
		mixes[i] = newMix(t, random, uint16(firstMixPort+i))
	}
	for _, pod := range network.pods {
		addRules(t, random, plugin, pod, mixes[:mixesWithRules])
	}

	node := scanNode(t, store)
	trials := newTrials(node, mixes)
	sendAll := func(origin traffic.Origin) {
		for _, trial := range trials {
			if trial.Origin == origin {
				send(t, trial.source, trial.mix.Key, trial.To)
			}
		}
	}
	sendAll(traffic.FromNode)
	network.outside.Do(t, func() { sendAll(traffic.FromOutside) })
	observe(t, mixes, trials)

	for _, trial := range trials {
		trial.check(t, node)
	}
	checkCoverage(t, trials)
	t.Logf("%d mixes, %d rules, %d packets", len(mixes), len(node.Snapshot.Forwards), len(trials))
}

// mix is the listeners and rules on one port.
type mix struct {
	port.Key
	// reuse is the option with which the node's listeners share the port, or zero.
	reuse     int
	receivers []receiver
	// history is what was set up, in order.
	history []string
}

func pick[T string | int | port.Protocol | port.Stack](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// newMix opens up to five listeners, less those that the kernel refuses.
func newMix(t *testing.T, random *rand.Rand, number uint16) *mix {
	m := &mix{Key: port.Key{Protocol: pick(random, port.TCP, port.UDP), Port: number}}
	m.reuse = pick(random, 0, unix.SO_REUSEADDR, unix.SO_REUSEPORT)
	m.history = []string{reuseNames[m.reuse]}
	for range random.IntN(6) {
		addr := netip.MustParseAddr(pick(random, listenAddrs...))
		bind := port.Bind{Key: m.Key, Addr: addr, Device: pick(random, devices...)}
		if bind.Addr == netip.IPv6Unspecified() {
			bind.Stack = pick(random, port.DualStack, port.V6Only)
		}
		name := socketName(bind.Listener())
		if r, bound := listen(t, bind, m.reuse, name); bound {
			m.receivers = append(m.receivers, r)
			m.history = append(m.history, name)
		}
	}
	return m
}

func socketName(s *port.Socket) string {
	name := "socket " + s.Addr.String()
	if s.Addr.IsUnspecified() && s.Stack == port.V6Only {
		name += " v6-only"
	}
	if s.Device != "" {
		name += " on " + s.Device
	}
	return name
}

func targetName(target netip.AddrPort) string { return "target " + target.String() }

// addRules gives the pod a hostPort in about half of the mixes, and listeners behind each.
func addRules(t *testing.T, random *rand.Rand, plugin portmap, pod peer, mixes []*mix) {
	var mappings []mapping
	for _, m := range mixes {
		if random.IntN(2) == 0 {
			continue
		}
		rule := mapping{
			Protocol: strings.ToLower(string(m.Protocol)), HostIP: pick(random, hostIPs...),
			HostPort: m.Port, ContainerPort: m.Port - firstMixPort + firstContainerPort,
		}
		mappings = append(mappings, rule)
		m.history = append(m.history, fmt.Sprintf("hostIP %q to %s and %s", rule.HostIP, pod.ipv4, pod.ipv6))
		pod.Do(t, func() {
			for _, addr := range []netip.Addr{pod.ipv4, pod.ipv6} {
				bind := port.Bind{Key: port.Key{Protocol: m.Protocol, Port: rule.ContainerPort}, Addr: addr}
				r, bound := listen(t, bind, 0, targetName(netip.AddrPortFrom(addr, bind.Port)))
				if !bound {
					t.Fatalf("%s is in use", bind.At(addr))
				}
				m.receivers = append(m.receivers, r)
			}
		})
	}
	plugin.add(t, pod, mappings)
}

// scanNode returns the ledgers of the test's own namespace, as an agent reads it.
func scanNode(t *testing.T, store port.Store) *ledger.Node {
	scanner, err := host.New(host.Options{Once: true})
	hosttest.Must(t, err)
	defer scanner.Close()
	snapshot, _ := scanner.Scan()
	if !snapshot.Has(port.SourceSockets, port.SourceForwards) {
		t.Fatalf("the scan has gaps: %v", snapshot.Gaps)
	}
	for _, f := range snapshot.Forwards {
		if f.Store != store {
			t.Fatalf("%+v is not in %s", f, store)
		}
	}
	now, node := time.Now(), &object.Node{Name: "node"}
	v := view.New(now, object.NewStore(object.Set{Nodes: []*object.Node{node}}))
	v.Reports.Set(node.Name, &view.Report{Agents: []view.Agent{{Snapshot: snapshot, LastSeen: now}}, LastSeen: now})
	return ledger.Join(v.Node(node))
}

// trial is one packet, where Follow says that it ends, and what the kernel did with it.
type trial struct {
	traffic.Packet
	mix       *mix
	source    uint16
	predicted traffic.End
	// receivedBy is empty for a packet that was dropped, and translatedTo for one that no rule took.
	receivedBy   []string
	translatedTo netip.AddrPort
}

// newTrials returns a packet from each origin to each destination of each mix, by source port.
func newTrials(node *ledger.Node, mixes []*mix) (trials []*trial) {
	for _, m := range mixes {
		for _, origin := range []traffic.Origin{traffic.FromOutside, traffic.FromNode} {
			for _, to := range destinations {
				packet := traffic.Packet{Origin: origin, To: netip.MustParseAddr(to)}
				trials = append(trials, &trial{
					Packet: packet, mix: m, source: uint16(firstSourcePort + len(trials)),
					predicted: traffic.Follow(node, node.Port(m.Key), packet),
				})
			}
		}
	}
	return trials
}

// observe waits for the packets that should arrive, and a little longer for those that should not.
func observe(t *testing.T, mixes []*mix, trials []*trial) {
	collect := func() {
		for _, m := range mixes {
			for _, r := range m.receivers {
				for _, source := range r.drain(t) {
					trial := trials[source-firstSourcePort]
					trial.receivedBy = append(trial.receivedBy, r.name)
				}
			}
		}
	}
	awaited := func(trial *trial) bool { return trial.predicted.Outcome != traffic.Dropped && trial.receivedBy == nil }
	for deadline := time.Now().Add(timeout); slices.ContainsFunc(trials, awaited) && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
		collect()
	}
	time.Sleep(200 * time.Millisecond)
	collect()
	targets := translations(t)
	for _, trial := range trials {
		trial.translatedTo = targets[trial.source]
	}
}

const nobody = "nobody"

// receiversOf names those of whom one gets the packet, and the target of the rule that takes it.
func receiversOf(end traffic.End) (names []string, target netip.AddrPort) {
	if end.Rule != nil {
		target = end.Rule.Target
	}
	switch end.Outcome {
	case traffic.Dropped:
		names = []string{nobody}
	case traffic.ToTarget:
		names = []string{targetName(target)}
	case traffic.ToSocket:
		for _, s := range end.Sockets {
			names = append(names, socketName(s.Socket))
		}
	}
	return names, target
}

func (tr *trial) check(t *testing.T, node *ledger.Node) {
	got := cmp.Or(strings.Join(tr.receivedBy, " and "), nobody)
	compare := func(to netip.Addr, end traffic.End) {
		names, target := receiversOf(end)
		tooMany := len(names) > 1 && !tr.mix.hasOpenChoice(end.Sockets)
		if !slices.Contains(names, got) || tooMany || target != tr.translatedTo {
			t.Errorf("%s from %s: %s got it%s, but Follow names %q%s\nmix: %s",
				tr.mix.At(to), originNames[tr.Origin], got, viaRule(tr.translatedTo), names, viaRule(target),
				strings.Join(tr.mix.history, "; "))
		}
	}
	compare(tr.To, tr.predicted)
	if to := tr.To.String(); to == spareIPv4 || to == spareIPv6 {
		unnamed := traffic.Packet{Origin: tr.Origin, To: wildcardOf(tr.To)}
		compare(unnamed.To, traffic.Follow(node, node.Port(tr.mix.Key), unnamed))
	}
}

// hasOpenChoice reports whether a scan cannot tell which of the sockets the kernel prefers: they share
// the port, and have the same address or differ in their device.
func (m *mix) hasOpenChoice(sockets []ledger.Socket) bool {
	first := sockets[0]
	otherAddr := func(s ledger.Socket) bool { return s.Addr != first.Addr }
	otherDevice := func(s ledger.Socket) bool { return s.Device != first.Device }
	return m.reuse != 0 && (!slices.ContainsFunc(sockets, otherAddr) || slices.ContainsFunc(sockets, otherDevice))
}

func viaRule(target netip.AddrPort) string {
	if !target.IsValid() {
		return ""
	}
	return " after NAT to " + target.String()
}

// outcome is what the kernel did with the packet.
func (tr *trial) outcome() string {
	switch {
	case tr.receivedBy != nil && tr.translatedTo.IsValid():
		return "target"
	case tr.receivedBy != nil:
		return "socket"
	case tr.translatedTo.IsValid():
		return "lost after NAT"
	default:
		return "dropped"
	}
}

// checkCoverage fails unless each protocol met every outcome that an origin and destination can have.
func checkCoverage(t *testing.T, trials []*trial) {
	type result struct {
		protocol port.Protocol
		packet   traffic.Packet
		outcome  string
	}
	seen := map[result]bool{}
	for _, trial := range trials {
		seen[result{trial.mix.Protocol, trial.Packet, trial.outcome()}] = true
	}
	for _, protocol := range []port.Protocol{port.TCP, port.UDP} {
		for origin, from := range originNames {
			for _, to := range destinations {
				packet := traffic.Packet{Origin: origin, To: netip.MustParseAddr(to)}
				for _, outcome := range possibleOutcomes(packet) {
					if !seen[result{protocol, packet, outcome}] {
						t.Errorf("no %s packet from %s to %s had the outcome %q", protocol, from, to, outcome)
					}
				}
			}
		}
	}
}

func possibleOutcomes(packet traffic.Packet) []string {
	fromOutside := packet.Origin == traffic.FromOutside
	switch {
	case packet.To == netip.IPv6Loopback() && fromOutside:
		return []string{"dropped"}
	case packet.To == netip.IPv6Loopback():
		return []string{"dropped", "socket", "lost after NAT"}
	case packet.To.IsLoopback() && fromOutside:
		return []string{"dropped", "target"}
	default:
		return []string{"dropped", "socket", "target"}
	}
}
