//go:build linux

package flows

import (
	"bufio"
	"context"
	"errors"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// readProc reads the table as text, which needs no module beyond conntrack itself. It is much slower than netlink,
// and many kernels are built without it.
func readProc(ctx context.Context, visit func(flow)) error {
	file, err := os.Open("/proc/thread-self/net/nf_conntrack")
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		if err := ctx.Err(); err != nil {
			return err
		}
		line := lines.Text()
		if !strings.Contains(line, " udp ") {
			continue
		}
		f, ok := parseLine(line)
		if !ok {
			return errors.New("/proc/net/nf_conntrack has a line in an unknown format")
		}
		visit(f)
	}
	return lines.Err()
}

// parseLine reads "... src=A dst=B sport=1 dport=2 ... src=C dst=D sport=3 dport=4 ...".
func parseLine(line string) (flow, bool) {
	next := func(name string) (value string) {
		_, line, _ = strings.Cut(line, name)
		value, _, _ = strings.Cut(line, " ")
		return value
	}
	source, sourceErr := netip.ParseAddr(next(" src="))
	to, toErr := parseAddrPort(next(" dst="), next(" dport="))
	target, targetErr := parseAddrPort(next(" src="), next(" sport="))
	return flow{source, group{to, target}}, errors.Join(sourceErr, toErr, targetErr) == nil
}

func parseAddrPort(address, number string) (netip.AddrPort, error) {
	addr, addrErr := netip.ParseAddr(address)
	parsed, portErr := strconv.ParseUint(number, 10, 16)
	return netip.AddrPortFrom(addr, uint16(parsed)), errors.Join(addrErr, portErr)
}
