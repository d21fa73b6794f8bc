//go:build linux

// Package ciliummaps pins real eBPF maps with the names and layouts of Cilium's load balancer, and fills them
// as Cilium does. It attaches no program, so the entries move no packets. It shares no code with the reader.
package ciliummaps

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

// Flags say what kind of Service an entry belongs to. A ClusterIP has none.
type Flags uint16

// The flags.
const (
	NodePort Flags = 1 << 1
	HostPort Flags = 1 << 3
	Routable Flags = 1 << 6
	Loopback Flags = 1 << 11
)

// AnyProtocol is in the entries of releases that do not tell protocols apart.
const AnyProtocol port.Protocol = ""

// Family is an IP version, as the maps' names spell it.
type Family int

// The families.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

// Entry is a frontend with its backends.
type Entry struct {
	Protocol port.Protocol
	At       netip.AddrPort
	Flags    Flags
	Backends []netip.AddrPort
	// Internal is the scope of traffic from inside the cluster.
	Internal bool
}

// Maps is the pinned maps of one node.
type Maps struct {
	tb                 testing.TB
	services, backends map[Family]*ebpf.Map
	backendIDs         map[netip.AddrPort]uint32
}

// Mount mounts a bpffs until the test ends. The test must have a mount namespace of its own.
func Mount(tb testing.TB, folder string) string {
	tb.Helper()
	if err := unix.Mount("bpf", folder, "bpf", 0, "mode=0700"); err != nil {
		testenv.Skip(tb, "needs to mount a bpffs: "+err.Error())
	}
	tb.Cleanup(func() { _ = unix.Unmount(folder, unix.MNT_DETACH) })
	return folder
}

// Path is where a map is pinned in the bpffs at root.
func Path(root, name string) string { return filepath.Join(root, "tc/globals", name) }

// Pin pins an empty hash map of Cilium's default size until the test ends, in place of any with that name.
func Pin(tb testing.TB, root, name string, keySize, valueSize uint32) *ebpf.Map {
	tb.Helper()
	m, err := ebpf.NewMap(&ebpf.MapSpec{
		Type: ebpf.Hash, KeySize: keySize, ValueSize: valueSize, MaxEntries: 65536, Flags: unix.BPF_F_NO_PREALLOC,
	})
	must(tb, err)
	path := Path(root, name)
	tb.Cleanup(func() {
		_ = os.Remove(path)
		m.Close()
	})
	must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	must(tb, os.RemoveAll(path))
	must(tb, m.Pin(path))
	return m
}

// New pins the empty maps of some families in the bpffs at root, until the test ends.
func New(tb testing.TB, root string, families ...Family) *Maps {
	tb.Helper()
	m := &Maps{
		tb: tb, services: map[Family]*ebpf.Map{}, backends: map[Family]*ebpf.Map{}, backendIDs: map[netip.AddrPort]uint32{},
	}
	for _, family := range families {
		size := map[Family]uint32{IPv4: 12, IPv6: 24}[family]
		m.services[family] = Pin(tb, root, fmt.Sprintf("cilium_lb%d_services_v2", family), size, 12)
		m.backends[family] = Pin(tb, root, fmt.Sprintf("cilium_lb%d_backends_v3", family), 4, size)
	}
	return m
}

// HostPortEntries are those of a pod's hostPort. An unspecified hostIP gets one for each node address too.
func HostPortEntries(protocol port.Protocol, at, pod netip.AddrPort, nodeAddrs ...netip.Addr) []Entry {
	entry := func(addr netip.Addr, flags Flags) Entry {
		return Entry{
			Protocol: protocol, At: netip.AddrPortFrom(addr, at.Port()), Flags: HostPort | flags, Backends: []netip.AddrPort{pod},
		}
	}
	wildcard := map[Family]netip.Addr{IPv4: netip.IPv4Unspecified(), IPv6: netip.IPv6Unspecified()}[familyOf(at)]
	switch {
	case at.Addr().IsLoopback():
		return []Entry{entry(wildcard, Loopback)}
	case !at.Addr().IsUnspecified():
		return []Entry{entry(at.Addr(), Routable)}
	}
	entries := []Entry{entry(wildcard, 0)}
	for _, addr := range nodeAddrs {
		entries = append(entries, entry(addr, Routable))
	}
	return entries
}

// Put writes entries: first the backends, then their slots, then the head.
func (m *Maps) Put(entries ...Entry) {
	m.tb.Helper()
	for _, e := range entries {
		family := familyOf(e.At)
		for i, backend := range e.Backends {
			if m.backendIDs[backend] == 0 {
				m.backendIDs[backend] = uint32(len(m.backendIDs) + 1)
			}
			id := m.backendIDs[backend]
			must(m.tb, m.backends[family].Put(id, append(endpoint(backend), protocolNumbers[e.Protocol], 0, 0, 0, 0, 0)))
			must(m.tb, m.services[family].Put(e.key(i+1), e.value(id, 0)))
		}
		must(m.tb, m.services[family].Put(e.key(0), e.value(0, len(e.Backends))))
	}
}

// Delete removes entries, and leaves their backends.
func (m *Maps) Delete(entries ...Entry) {
	m.tb.Helper()
	for _, e := range entries {
		for slot := range len(e.Backends) + 1 {
			must(m.tb, m.services[familyOf(e.At)].Delete(e.key(slot)))
		}
	}
}

// DeleteBackend removes a backend, and leaves the slots that name it.
func (m *Maps) DeleteBackend(backend netip.AddrPort) {
	m.tb.Helper()
	must(m.tb, m.backends[familyOf(backend)].Delete(m.backendIDs[backend]))
}

// PutServices writes that many IPv4 ClusterIP Services, each with three backends.
func (m *Maps) PutServices(count int) {
	m.tb.Helper()
	for i := range count {
		at := func(network byte) netip.AddrPort {
			return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, network, byte(i >> 8), byte(i)}), 80)
		}
		m.Put(Entry{Protocol: port.TCP, At: at(96), Backends: []netip.AddrPort{at(101), at(102), at(103)}})
	}
}

var protocolNumbers = map[port.Protocol]byte{port.TCP: 6, port.UDP: 17, port.SCTP: 132}

func (e Entry) key(slot int) []byte {
	var scope byte
	if e.Internal {
		scope = 1
	}
	return append(binary.NativeEndian.AppendUint16(endpoint(e.At), uint16(slot)), protocolNumbers[e.Protocol], scope, 0, 0)
}

func (e Entry) value(backendID uint32, count int) []byte {
	const reverseNATIndex = 7
	return slices.Concat(
		binary.NativeEndian.AppendUint32(nil, backendID),
		binary.NativeEndian.AppendUint16(nil, uint16(count)),
		[]byte{0, reverseNATIndex, byte(e.Flags), byte(e.Flags >> 8), 0, 0},
	)
}

func endpoint(at netip.AddrPort) []byte {
	return binary.BigEndian.AppendUint16(at.Addr().AsSlice(), at.Port())
}

func familyOf(at netip.AddrPort) Family {
	if at.Addr().Is4() {
		return IPv4
	}
	return IPv6
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
