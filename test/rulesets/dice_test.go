//go:build linux

package rulesets

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
)

// dice draws the values of one rule set.
type dice struct {
	*rand.Rand
	// favourites are the ports that most rules and packets name, so that they meet.
	favourites []uint16
	// blunt rule sets have few rules, most with one condition and a drop, so that a wrong reading of it shows.
	blunt bool
	names int
}

func newDice(seed, stream uint64) *dice {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, stream))}
	d.blunt = d.chance(35)
	for _, i := range d.Perm(len(ports))[:3] {
		d.favourites = append(d.favourites, ports[i])
	}
	return d
}

func (d *dice) chance(percent int) bool { return d.IntN(100) < percent }

// pick takes one choice. One that is listed several times is that much more likely.
func pick[T comparable](d *dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// maybe is the text or nothing.
func (d *dice) maybe(percent int, text string) string {
	if d.chance(percent) {
		return text
	}
	return ""
}

// option is one way to write a part of a rule.
type option struct {
	weight int
	write  func() string
}

// oneOf is an option that picks among texts.
func (d *dice) oneOf(weight int, texts ...string) option {
	return option{weight, func() string { return pick(d, texts...) }}
}

// when is the weight of an option that is not always possible.
func when(possible bool, weight int) int {
	if possible {
		return weight
	}
	return 0
}

// draw writes count different options.
func (d *dice) draw(count int, options ...option) string {
	var parts []string
	for range count {
		total := 0
		for _, o := range options {
			total += o.weight
		}
		i := 0
		for roll := d.IntN(total); roll >= options[i].weight; i++ {
			roll -= options[i].weight
		}
		parts = append(parts, options[i].write())
		options = slices.Delete(options, i, i+1)
	}
	return words(parts...)
}

// words joins the parts that are not empty.
func words(parts ...string) string {
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

// several returns up to four different values.
func (d *dice) several(value func() string) (values []string) {
	for range 2 + d.IntN(3) {
		if v := value(); !slices.Contains(values, v) {
			values = append(values, v)
		}
	}
	return values
}

// unique makes a name that the rule set does not have yet.
func (d *dice) unique(stem string) string {
	d.names++
	return stem + strconv.Itoa(d.names)
}

// ruleCount is for a chain that needs so many more rules than usual.
func (d *dice) ruleCount(more int) int { return 1 + more + when(!d.blunt, d.IntN(4)) }

// hasTransport says whether a rule names its protocol, as NAT to a port must.
func (d *dice) hasTransport(nat bool) bool {
	return d.chance(25 + when(nat || !d.blunt, 40) + when(nat, 20))
}

// matchCount is how many conditions a rule has beside that on its protocol.
func (d *dice) matchCount(hasTransport bool) int {
	return when(!d.blunt, pick(d, 0, 0, 1, 1, 2)) + when(!hasTransport && d.chance(90), 1)
}

func (d *dice) family() *family { return pick(d, ipv4, ipv4, ipv6) }

func (d *dice) protocol() string { return pick(d, "tcp", "udp") }

func (d *dice) portNumber() uint16 {
	if d.chance(80) {
		return pick(d, d.favourites...)
	}
	return pick(d, ports...)
}

func (d *dice) port() string { return fmt.Sprint(d.portNumber()) }

func (d *dice) targetPort() string { return fmt.Sprint(pick(d, ports...)) }

// portRange often ends at a port in use, or just short of it.
func (d *dice) portRange(separator string) string {
	p := int(d.portNumber())
	r := pick(d, [2]int{p, p + 10}, [2]int{p - 10, p}, [2]int{p + 1, p + 400}, [2]int{1, p - 1}, [2]int{1, 1023},
		[2]int{1024, 65535}, [2]int{8000, 9000}, [2]int{30000, 32767})
	return fmt.Sprint(r[0], separator, r[1])
}

func (d *dice) sourceAddr(f *family) string { return pick(d, f.sources[:]...) }

func (d *dice) destinationAddr(f *family) string {
	return pick(d, f.node[0], f.node[0], f.node[0], f.node[1], f.node[2], f.pods[0], f.pods[1])
}

func (d *dice) targetAddr(f *family) string {
	if d.chance(70) {
		return pick(d, f.pods[:]...)
	}
	return pick(d, f.node[0], f.node[1], f.gateways[0], f.loopback, f.loopback, f.neighbour, f.unreachable)
}

// target is an address, with or without a port, as DNAT takes it.
func (d *dice) target(f *family) string {
	if d.chance(20) {
		return d.targetAddr(f)
	}
	return f.bracketed(d.targetAddr(f)) + ":" + d.targetPort()
}

func (f *family) bracketed(addr string) string {
	if f == ipv6 {
		return "[" + addr + "]"
	}
	return addr
}

// prefix has the address in it.
func (d *dice) prefix(address string) string {
	addr := netip.MustParseAddr(address)
	bits := pick(d, 8, 12, 16, 23, 24, 24, 25, 30, 32, 32)
	if addr.Is6() {
		bits = pick(d, 8, 29, 32, 48, 64, 64, 97, 126, 128, 128)
	}
	return netip.PrefixFrom(addr, bits).Masked().String()
}

func (d *dice) sourcePrefix(f *family) string {
	return d.prefix(pick(d, append(f.sources[:], f.pods[0], f.loopback)...))
}

func (d *dice) destinationPrefix(f *family) string {
	if d.chance(8) {
		return d.prefix(f.loopback)
	}
	return d.prefix(d.destinationAddr(f))
}

// addrRange ends at the address, or just short of it.
func (d *dice) addrRange(address string) string {
	addr := netip.MustParseAddr(address)
	ends := pick(d, [2]netip.Addr{addr, addr.Next()}, [2]netip.Addr{addr.Prev(), addr},
		[2]netip.Addr{addr.Prev(), addr.Next()}, [2]netip.Addr{addr.Next(), addr.Next().Next()})
	return ends[0].String() + "-" + ends[1].String()
}

// inLink and outLink take the dialect's wildcard.
func (d *dice) inLink(wildcard string) string {
	return pick(d, uplink, uplink, uplink, "eth"+wildcard, uplink+wildcard, "eth", "eth01", "lo", "docker0", "cali"+wildcard)
}

func (d *dice) outLink(wildcard string) string {
	return pick(d, podLinks[0], podLinks[1], "cali"+wildcard, "veth"+wildcard, "cali", uplink, "docker0")
}

// markBits are few, so that later rules match the marks of earlier ones.
func (d *dice) markBits() uint32 { return pick[uint32](d, 0x1, 0x1, 0x2, 0x4000) }

func (d *dice) mark() string { return fmt.Sprintf("%#x", d.markBits()) }

func (d *dice) destinations(among ...*family) (destinations []port.Destination) {
	for len(destinations) < 12 {
		to := port.Destination{
			Key:  port.Key{Protocol: pick(d, port.TCP, port.UDP), Port: d.portNumber()},
			Addr: netip.MustParseAddr(d.destinationAddr(pick(d, among...))),
		}
		if !slices.Contains(destinations, to) {
			destinations = append(destinations, to)
		}
	}
	return destinations
}

// sysctls gives every setting that a rule set may change.
func (d *dice) sysctls() []string {
	on := func(percent int) string { return strconv.Itoa(when(d.chance(percent), 1)) }
	forwarding := on(93)
	ofUplink := forwarding
	if d.chance(4) {
		ofUplink = on(50)
	}
	return []string{
		"ipv4/ip_forward=" + forwarding,
		"ipv4/conf/" + uplink + "/forwarding=" + ofUplink,
		"ipv6/conf/all/forwarding=" + on(93),
		"ipv4/conf/all/route_localnet=" + on(15),
		"ipv4/conf/" + uplink + "/route_localnet=" + on(15),
		"ipv4/conf/all/rp_filter=" + pick(d, "0", "1", "2"),
	}
}
