//go:build linux

// Package forward reads the NAT rules with which portmap, CRI-O and Docker publish host ports, from
// nf_tables and from iptables-legacy, and works out which of them traffic from outside reaches.
// It also reads how kube-proxy serves node ports.
package forward

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/model/port"
)

// tableForwards is the forwards of one table, and the priority of its prerouting hook.
type tableForwards struct {
	priority int32
	forwards []port.Forward
}

// backend reads the rules of one kernel facility: nf_tables, or one family of iptables-legacy.
type backend interface {
	// refresh rereads the rules if they may have changed, and reports whether it did.
	refresh() bool
	result() ([]tableForwards, error)
	// proxies is what each table shows of kube-proxy.
	proxies() []port.Proxy
	close()
}

// Reader keeps a node's forwards current. It is not safe for concurrent use.
type Reader struct {
	backends []backend
	ipvs     virtualServers
	// proxy is what the rules show, which for IPVS is only the mode.
	proxy port.Proxy
}

// NewReader returns a Reader that has read nothing yet.
func NewReader() *Reader {
	return &Reader{
		backends: []backend{newNFTBackend(), newLegacyBackend(ipv4), newLegacyBackend(ipv6)},
		ipvs:     virtualServers{budget: pace.Budget{Burst: 20 * time.Millisecond, OneIn: 4000, MaxWait: 2 * time.Minute}},
	}
}

// Refresh rereads the rules that may have changed, and reports whether it reread any.
func (r *Reader) Refresh() (reread bool) {
	for _, b := range r.backends {
		reread = b.refresh() || reread
	}
	if reread {
		var found []port.Proxy
		for _, b := range r.backends {
			found = append(found, b.proxies()...)
		}
		r.proxy = mergeProxies(found)
	}
	return r.proxy.Mode == port.ProxyIPVS && r.ipvs.refresh() || reread
}

// Proxy says how node ports are served on a node that has these addresses.
func (r *Reader) Proxy(nodeAddrs []netip.Addr) port.Proxy {
	if r.proxy.Mode == port.ProxyIPVS {
		return port.Proxy{Mode: port.ProxyIPVS, NodePortAddrs: r.ipvs.among(nodeAddrs)}
	}
	return r.proxy
}

// Forwards lists the reachable forwards in the order in which a packet meets them, and then the unreachable
// ones. With an error it still lists those of the backends that could be read.
func (r *Reader) Forwards() (forwards []port.Forward, failure error) {
	var tables []tableForwards
	for _, b := range r.backends {
		found, err := b.result()
		tables = append(tables, found...)
		failure = cmp.Or(failure, err)
	}
	slices.SortStableFunc(tables, func(a, b tableForwards) int { return cmp.Compare(a.priority, b.priority) })
	for _, reached := range []bool{true, false} {
		for _, t := range tables {
			for _, forward := range t.forwards {
				if forward.Reached == reached {
					forwards = append(forwards, forward)
				}
			}
		}
	}
	return forwards, failure
}

// Close releases the Reader's sockets.
func (r *Reader) Close() {
	for _, b := range r.backends {
		b.close()
	}
}

// lastRead is the result of a backend's last read.
type lastRead struct {
	tables []tableForwards
	err    error
}

func (l *lastRead) result() ([]tableForwards, error) { return l.tables, l.err }

// set records a read, and reports whether it can differ from the one before.
func (l *lastRead) set(what string, tables []tableForwards, err error) bool {
	before := *l
	l.tables, l.err = tables, nil
	if errors.Is(err, os.ErrPermission) {
		l.err = errors.New("reading NAT rules needs root, with CAP_NET_ADMIN")
	} else if err != nil {
		l.err = fmt.Errorf("reading %s: %w", what, err)
	}
	return tables != nil || before.tables != nil || l.err != nil || before.err != nil
}
