//go:build linux

package socket

import (
	"errors"
	"io/fs"
	"net/netip"
	"time"

	"github.com/cakturk/go-netstat/netstat"

	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/model/port"
)

type lister func(netstat.AcceptFn) ([]netstat.SockTabEntry, error)

// procTable is one protocol's sockets from /proc/net. Each read walks every descriptor on the node,
// so listeners are cached and reread only as often as the budget allows.
type procTable struct {
	protocol        port.Protocol
	listers         []lister
	budget          pace.Budget
	cachedListeners []Entry
	err             error
}

func newProcTable(protocol port.Protocol) *procTable {
	table := &procTable{
		protocol: protocol,
		listers:  []lister{netstat.TCPSocks, netstat.TCP6Socks},
		budget:   pace.Budget{Burst: time.Second, OneIn: 50, MaxWait: 20 * time.Second},
	}
	if protocol == port.UDP {
		table.listers = []lister{netstat.UDPSocks, netstat.UDP6Socks}
	}
	return table
}

// read visits the cached listeners or, if fresh, all the sockets that there are now.
func (t *procTable) read(fresh bool, visit func(Entry)) error {
	if fresh {
		return t.list(netstat.NoopFilter, visit)
	}
	if start := time.Now(); t.budget.Wait(start) <= 0 {
		t.cachedListeners = nil
		t.err = t.list(
			func(row *netstat.SockTabEntry) bool { return stateOf(t.protocol, uint8(row.State)) == port.Listen },
			func(entry Entry) { t.cachedListeners = append(t.cachedListeners, entry) })
		t.budget.Spend(start, time.Now())
	}
	for _, entry := range t.cachedListeners {
		visit(entry)
	}
	return t.err
}

func (t *procTable) list(accept netstat.AcceptFn, visit func(Entry)) error {
	for i, list := range t.listers {
		rows, err := list(accept)
		if withoutIPv6 := i > 0 && errors.Is(err, fs.ErrNotExist); err != nil && !withoutIPv6 {
			return err
		}
		for _, row := range rows {
			entry := Entry{
				Key:   port.Key{Protocol: t.protocol, Port: row.LocalAddr.Port},
				Addr:  addrOf(row.LocalAddr),
				State: stateOf(t.protocol, uint8(row.State)),
				UID:   row.UID,
			}
			if row.RemoteAddr.Port != 0 {
				entry.Peer = netip.AddrPortFrom(addrOf(row.RemoteAddr), row.RemoteAddr.Port)
			}
			if row.Process != nil {
				entry.PID = int32(row.Process.Pid)
			}
			visit(entry)
		}
	}
	return nil
}

func addrOf(address *netstat.SockAddr) netip.Addr {
	addr, _ := netip.AddrFromSlice(address.IP)
	return addr.Unmap()
}
