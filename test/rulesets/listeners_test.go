//go:build linux

package rulesets

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

// ports are all that packets are sent or translated to.
var ports = []uint16{22, 53, 80, 443, 8080, 8443, 9000, 30080}

// nodeListeners are on both protocols. Nothing listens on 8443.
var nodeListeners = []struct {
	address string
	stack   port.Stack
}{
	{"[::]:22", port.DualStack},
	{address: "127.0.0.1:53"}, {address: "192.0.2.1:53"}, {address: "192.0.2.2:53"}, {"[::]:53", port.V6Only},
	{address: "0.0.0.0:80"}, {"[::]:80", port.V6Only},
	{"[::]:443", port.DualStack},
	{address: "0.0.0.0:8080"}, {address: "[2001:db8::1]:8080"},
	{address: "127.0.0.1:9000"}, {address: "[::1]:9000"},
	{"[::]:30080", port.DualStack},
}

// oddListeners are those in the pods that not every packet can reach, by link and port. All others are on [::].
var oddListeners = map[string]map[uint16]string{
	podLinks[0]: {9000: "127.0.0.1"},
	podLinks[1]: {22: "0.0.0.0", 53: "[fd00:b::100]"},
}

type listener struct {
	port.Bind
	// link leads from the node to the listener. It is empty for those of the node itself.
	link string
}

// arrival is a packet at a listener.
type arrival struct {
	listener
	// target is the destination in the packet's headers.
	target netip.AddrPort
}

func (a arrival) String() string {
	place := "on the node"
	if a.link != "" {
		place = "behind " + a.link
	}
	return fmt.Sprintf("the listener %s %s, addressed to %s", a.At(a.Addr), place, a.target)
}

// recorder sees the packets that the kernel hands to listeners. A socket filter on each records the packet and discards
// it. So a SYN counts whatever the rules would do to the rest of the handshake.
type recorder struct {
	queue     *ebpf.Map
	listeners []listener
}

// A record has the index of the listener, the packet's two ports, and the start of its IP header.
const (
	listenerAt, portsAt, headerAt = 0, 4, 8
	recordedHeader                = 40
	recordSize                    = headerAt + recordedHeader
)

func newRecorder(t *testing.T, n *network) *recorder {
	queue, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Queue, ValueSize: recordSize, MaxEntries: 1024})
	if err != nil {
		testenv.Skip(t, "needs eBPF: "+err.Error())
	}
	t.Cleanup(func() { queue.Close() })
	r := &recorder{queue: queue}
	for _, protocol := range []port.Protocol{port.TCP, port.UDP} {
		for _, l := range nodeListeners {
			bind := hosttest.At(protocol, l.address)
			bind.Stack = l.stack
			r.listen(t, listener{Bind: bind})
		}
		for device, peer := range map[string]hosttest.Namespace{podLinks[0]: n.pods[0], podLinks[1]: n.pods[1], uplink: n.outside} {
			peer.Do(t, func() {
				for _, number := range ports {
					address := cmp.Or(oddListeners[device][number], "[::]")
					r.listen(t, listener{hosttest.At(protocol, fmt.Sprint(address, ":", number)), device})
				}
			})
		}
	}
	return r
}

func (r *recorder) listen(t *testing.T, l listener) {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SocketFilter, Instructions: r.filter(len(r.listeners))})
	hosttest.Must(t, err)
	defer program.Close()
	hosttest.Must(t, link.AttachSocketFilter(hosttest.Listen(t, l.Bind), program))
	r.listeners = append(r.listeners, l)
}

func (r *recorder) filter(index int) asm.Instructions {
	const record = -recordSize // on the stack
	return asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1),
		asm.StoreImm(asm.RFP, record+listenerAt, int64(index), asm.Word),

		// A socket filter's packet starts at the transport header.
		asm.Mov.Imm(asm.R2, 0),
		asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, record+portsAt),
		asm.Mov.Imm(asm.R4, headerAt-portsAt),
		asm.FnSkbLoadBytes.Call(),

		asm.Mov.Reg(asm.R1, asm.R6),
		asm.Mov.Imm(asm.R2, 0),
		asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, record+headerAt),
		asm.Mov.Imm(asm.R4, recordedHeader),
		asm.Mov.Imm(asm.R5, unix.BPF_HDR_START_NET),
		asm.FnSkbLoadBytesRelative.Call(),

		asm.LoadMapPtr(asm.R1, r.queue.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, record),
		asm.Mov.Imm(asm.R3, 0),
		asm.FnMapPushElem.Call(),

		asm.Mov.Imm(asm.R0, 0),
		asm.Return(),
	}
}

// collect adds, by source port, what has arrived since the last call.
func (r *recorder) collect(t *testing.T, arrivals map[uint16]arrival) {
	for {
		var record [recordSize]byte
		err := r.queue.LookupAndDelete(nil, &record)
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return
		}
		hosttest.Must(t, err)
		header := record[headerAt:]
		addr := netip.AddrFrom16([16]byte(header[24:]))
		if header[0]>>4 == 4 {
			addr = netip.AddrFrom4([4]byte(header[16:]))
		}
		arrivals[binary.BigEndian.Uint16(record[portsAt:])] = arrival{
			listener: r.listeners[binary.NativeEndian.Uint32(record[listenerAt:])],
			target:   netip.AddrPortFrom(addr, binary.BigEndian.Uint16(record[portsAt+2:])),
		}
	}
}
