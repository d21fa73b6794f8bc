//go:build linux

// Package links caches the node's network devices and their addresses, and rereads them only when the kernel
// notifies it of a change.
package links

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/wire"
)

const (
	// ipvsLink carries the address of every Service. Those are not the node's own.
	ipvsLink = "kube-ipvs0"
	maxAddrs = 1024
)

// Table is the links at one moment. It is never changed once made.
type Table struct {
	names     map[uint32]string
	tunnels   map[uint16]string
	wireGuard []string
	// Addrs is sorted, and has no IPv6 link-local address.
	Addrs []netip.Addr
	// Links are those that have any of the Addrs, in the order of their indexes.
	Links []Link
	// Err says why the table is incomplete.
	Err error
}

// Name is the name of the link with an index. It is empty for index 0.
func (t *Table) Name(index uint32) string {
	if name, ok := t.names[index]; ok || index == 0 {
		return name
	}
	return fmt.Sprintf("if%d", index)
}

// Has reports whether there is a link of that name.
func (t *Table) Has(name string) bool {
	for _, other := range t.names {
		if other == name {
			return true
		}
	}
	return false
}

// Tunnel names a VXLAN, Geneve or WireGuard link that listens on a UDP port, if there is one.
func (t *Table) Tunnel(number uint16) string {
	if name, ok := t.tunnels[number]; ok {
		return name
	}
	// WireGuard sends no notification when its port changes, so the port is read each time.
	for _, name := range t.wireGuard {
		if wireGuardPort(name) == number {
			return name
		}
	}
	return ""
}

// Watcher hands out the current Table. It is safe for concurrent use.
type Watcher struct {
	mutex sync.Mutex
	// changes is nil if subscribing to the kernel's notifications failed. Every call of Table then rereads.
	changes *wire.Conn
	table   *Table
}

// Watch returns a Watcher.
func Watch() *Watcher {
	changes, _ := wire.Dial(unix.NETLINK_ROUTE, unix.RTMGRP_LINK|unix.RTMGRP_IPV4_IFADDR|unix.RTMGRP_IPV6_IFADDR)
	return &Watcher{changes: changes}
}

// Close stops listening for changes.
func (w *Watcher) Close() error {
	if w.changes == nil {
		return nil
	}
	return w.changes.Close()
}

// Table returns the same pointer for as long as nothing has changed.
func (w *Watcher) Table() *Table {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.changes == nil || w.changes.Notified() || w.table == nil || w.table.Err != nil {
		w.table = read()
	}
	return w.table
}

func read() *Table {
	table := &Table{names: map[uint32]string{}, tunnels: map[uint16]string{}}
	// A dump that a change interrupts is followed by a notification, and so by another read.
	note := func(err error) {
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			table.Err = fmt.Errorf("listing network devices: %w", err)
		}
	}
	links, err := netlink.LinkList()
	note(err)
	inner := map[uint32]bool{}
	for _, link := range slices.Backward(links) { // the oldest link on a shared port wins
		table.add(link)
		inner[uint32(link.Attrs().Index)] = isInner(link)
	}
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	note(err)
	for _, address := range addrs {
		addr, ok := netip.AddrFromSlice(address.IP)
		addr = addr.Unmap()
		if ok && (addr.Is4() || !addr.IsLinkLocalUnicast()) && table.names[uint32(address.LinkIndex)] != ipvsLink {
			table.Addrs = append(table.Addrs, addr)
			table.addToLink(uint32(address.LinkIndex), inner[uint32(address.LinkIndex)], addr)
		}
	}
	slices.SortFunc(table.Addrs, netip.Addr.Compare)
	table.Addrs = slices.Compact(table.Addrs)
	table.Addrs = table.Addrs[:min(len(table.Addrs), maxAddrs)]
	return table
}

func (t *Table) add(link netlink.Link) {
	attrs := link.Attrs()
	t.names[uint32(attrs.Index)] = attrs.Name
	if attrs.Flags&net.FlagUp == 0 {
		return // a tunnel that is down has no socket
	}
	switch link := link.(type) {
	case *netlink.Vxlan:
		t.tunnels[uint16(link.Port)] = attrs.Name
	case *netlink.Geneve:
		t.tunnels[link.Dport] = attrs.Name
	case *netlink.Wireguard:
		t.wireGuard = append(t.wireGuard, attrs.Name)
	}
}
