package wording

import (
	"net/netip"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// A node port that is served on some addresses only. The last part is from Addresses.
var (
	TrafficToSome        = define("traffic-to-some", "the traffic addressed to ${part}")
	OutrunOnSome         = define("outrun-on-some", "${party} loses the traffic of hostPort ${key} on ${part} to ${party 1}, which has the same node port")
	ServiceTakesOnSome   = define("service-takes-on-some", "the node port of ${party} takes traffic to ${key} on ${part}")
	LosesToServiceOnSome = define("loses-to-service-on-some",
		"${part}, and the Service's node port takes or rejects the traffic addressed to ${part 1}")
	nodePortOnSome = define("node-port-on-some", "node port, on ${part}")
)

// ItsLoopbackTraffic is what a node port takes from a listener on loopback.
var ItsLoopbackTraffic = define("its-loopback-traffic", "its traffic even on loopback")

// A node port whose traffic a rule takes. The part is what serves node ports.
var (
	serviceShadowed = define("service-shadowed",
		"${part 1} takes the traffic to ${at} from the node port of ${party}, since its rule comes before ${part}")
	WouldShadowService = define("would-shadow-service",
		"its hostPort would take the traffic to ${at} from the node port of ${party}, since its rule comes before IPVS")
	NodePortComesLater = define("node-port-comes-later", "the node port of ${party} loses that traffic, since ${part} comes after the rule")
)

var (
	addresses = define("addresses", "${parts}")
	oneAddr   = define("address", "${addr}")
	anyIPv4   = define("any-ipv4-address", "any IPv4 address")
	anyIPv6   = define("any-ipv6-address", "any IPv6 address")
)

var (
	byIPVS  = define("by-ipvs", "IPVS")
	byProxy = define("by-proxy", "kube-proxy's")
)

// ProxyOf names what serves an exposure, beside another's rule.
func ProxyOf(e ledger.Exposure) report.Reason {
	if e.AfterRules() {
		return byIPVS
	}
	return byProxy
}

// Shadowed says that a rule takes the traffic to an address from a Service.
func Shadowed(e ledger.Exposure, by ledger.Forward, addr netip.Addr) report.Reason {
	return serviceShadowed.Of(e.Who()).At(by.Key, addr).With(ProxyOf(e), Taker(by))
}

// exposureDetail lists the addresses that an entry's one address cannot show.
func exposureDetail(e ledger.Exposure) string {
	if addrs := e.Addrs(); len(addrs) > 1 {
		return Everyone.Say(nodePortOnSome.With(Addresses(addrs)))
	}
	return Everyone.Say(Via(e.Via))
}

// Addresses lists some addresses, of which an unspecified one stands for its family.
func Addresses(addrs []netip.Addr) report.Reason {
	list := addresses
	for _, addr := range addrs {
		switch addr {
		case netip.IPv4Unspecified():
			list = list.With(anyIPv4)
		case netip.IPv6Unspecified():
			list = list.With(anyIPv6)
		default:
			list = list.With(oneAddr.At(port.Key{}, addr))
		}
	}
	return list
}
