package target

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
)

var (
	protocolFirst = regexp.MustCompile(`(?i)^(tcp|udp|sctp)(?:://|/|:|\s+)(.*)$`)
	portLike      = regexp.MustCompile(`(?i)^(?:[-+]?\d|tcp\b|udp\b|sctp\b)|:|^\w+/\d+$`)
)

func looksLikePort(text string) bool { return portLike.MatchString(text) }

// ParsePort reads a port with an optional address and protocol: 53, 53/udp, udp/53, :53, *:53,
// 10.0.0.1:53, [::1]:53/tcp, or "TCP 0.0.0.0:53" as portdrift prints it.
func ParsePort(text string) (port.Bind, error) {
	endpoint, protocol, stated := strings.Cut(strings.TrimSpace(text), "/")
	if match := protocolFirst.FindStringSubmatch(strings.TrimSpace(text)); match != nil {
		endpoint, protocol, stated = match[2], match[1], true
	} else if _, err := port.ParseNumber(protocol); err == nil && !strings.ContainsAny(endpoint, ".:0123456789") {
		endpoint, protocol = protocol, endpoint
	}
	var bind port.Bind
	var err error
	if stated {
		if bind.Protocol, err = port.ParseProtocol(clip(protocol)); err != nil {
			return port.Bind{}, err
		}
	}
	host, number := "", endpoint
	if colon := strings.LastIndexByte(endpoint, ':'); colon >= 0 {
		host, number = endpoint[:colon], endpoint[colon+1:]
	}
	if _, err := netip.ParseAddr(strings.Trim(endpoint, "[]")); err == nil && !strings.Contains(endpoint, "]:") {
		return port.Bind{}, fmt.Errorf("%q is an address with no port: write 10.0.0.1:53, or [::1]:53 for IPv6",
			clip(endpoint))
	}
	if bind.Port, err = port.ParseNumber(clip(number)); err != nil {
		return port.Bind{}, err
	}
	var known bool
	bind.Addr, bind.Device, known = parseHost(host)
	if !known {
		return port.Bind{}, fmt.Errorf("%q is not an IP address", clip(host))
	}
	return bind, nil
}

var deviceName = regexp.MustCompile(`^[a-zA-Z][\w.-]{0,14}$`)

// parseHost reads an address, with an optional "%device" as in the output of ss or an IPv6 zone.
func parseHost(host string) (addr netip.Addr, device string, known bool) {
	host, device, _ = strings.Cut(host, "%")
	host = strings.Trim(host, "[]")
	device = strings.TrimSuffix(device, "]")
	if !deviceName.MatchString(device) {
		device = ""
	}
	switch strings.ToLower(host) {
	case "", "*":
		return netip.Addr{}, device, true
	case "localhost":
		host = "127.0.0.1"
	}
	addr, err := netip.ParseAddr(host)
	return addr.Unmap(), device, err == nil
}
