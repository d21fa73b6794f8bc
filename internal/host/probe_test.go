//go:build linux

package host

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

// newProbingScanner returns a scanner, and skips the test if its probes cannot see sockets in every state.
func newProbingScanner(t *testing.T) *Scanner {
	t.Helper()
	scanner := newScanner(t, Options{})
	if gap := scanner.Probe(port.Ranges{port.One(1)}).TCPGap; gap != "" {
		testenv.Skip(t, gap)
	}
	return scanner
}

// allBinds is every kind of bind of one port.
func (f *socketFactory) allBinds(key port.Key) (binds []port.Bind) {
	for _, address := range []string{
		"0.0.0.0", "127.0.0.1", "127.0.0.2", "::", "::1", "fd00::1", "::ffff:127.0.0.1", "::ffff:0.0.0.0",
	} {
		for _, device := range []string{"", "lo", "br0"} {
			if address == "::1" && device == "br0" {
				continue // not available there
			}
			if address == "::ffff:0.0.0.0" && f.allowsMappedOverlap {
				continue
			}
			bind := port.Bind{Key: key, Addr: netip.MustParseAddr(address), Device: device}
			binds = append(binds, bind)
			if bind.Addr.Is6() && !bind.Addr.Is4In6() {
				bind.Stack = port.V6Only
				binds = append(binds, bind)
			}
		}
	}
	return binds
}

// peerPort is where the connections of a socketFactory lead.
const peerPort = 999

// socketFactory makes real sockets in any state.
type socketFactory struct {
	t      *testing.T
	server int
	fds    []int
	// allowsMappedOverlap means that the kernel lets a TCP bind to ::ffff:127.0.0.1 past a socket on ::ffff:0.0.0.0, as
	// Linux 6.1 does. The tests skip that address there, because portdrift models the stricter kernels.
	allowsMappedOverlap bool
}

func newSocketFactory(t *testing.T) *socketFactory {
	t.Helper()
	addLink(t, &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br0"}})
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}
	hosttest.Must(t, netlink.AddrAdd(loopback,
		&netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP("fd00::1")), Flags: unix.IFA_F_NODAD}))
	mapped := hosttest.Listen(t, hosttest.At(port.TCP, "[::ffff:0.0.0.0]:1"))
	defer mapped.Close()
	return &socketFactory{
		t: t, server: int(hosttest.Listen(t, hosttest.At(port.TCP, fmt.Sprint("[::]:", peerPort))).Fd()),
		allowsMappedOverlap: !isTaken(t, hosttest.At(port.TCP, "[::ffff:127.0.0.1]:1")),
	}
}

func (f *socketFactory) closeAll() {
	for _, fd := range f.fds {
		unix.Close(fd)
	}
	f.fds = nil
}

func loopbackFor(bind port.Bind) netip.Addr {
	switch {
	case !bind.Addr.Unmap().IsUnspecified():
		return bind.Addr
	case bind.Addr.Is4():
		return netip.MustParseAddr("127.0.0.1")
	case bind.Addr.Is4In6():
		return netip.MustParseAddr("::ffff:127.0.0.1")
	}
	return netip.IPv6Loopback()
}

// socketState is a way to hold a port.
type socketState int

const (
	listening socketState = iota
	onlyBound
	outgoing
	outgoingTimeWait
	serving
	servingWithoutListener
	socketStateCount
)

// openSocket makes a socket, unless the port is taken already.
func (f *socketFactory) openSocket(bind port.Bind, state socketState) {
	fd, err := hosttest.Bind(bind)
	if errors.Is(err, unix.EADDRINUSE) {
		return
	}
	hosttest.Must(f.t, err)
	if bind.Device == "br0" {
		state = min(state, onlyBound) // nothing is routed over it
	}
	switch {
	case state == outgoing || state == outgoingTimeWait:
		hosttest.Must(f.t, unix.Connect(fd, hosttest.Sockaddr(loopbackFor(bind), peerPort)))
		if bind.Protocol == port.TCP {
			accepted := f.accept(f.server)
			if state == outgoingTimeWait {
				unix.Close(fd)
				_, _ = unix.Read(accepted, make([]byte, 1))
				unix.Close(accepted)
				return
			}
			f.fds = append(f.fds, accepted)
		}
	case state != onlyBound && bind.Protocol == port.TCP:
		hosttest.Must(f.t, unix.Listen(fd, 1))
		if state >= serving {
			client, err := net.Dial("tcp", netip.AddrPortFrom(loopbackFor(bind).Unmap(), bind.Port).String())
			hosttest.Must(f.t, err)
			f.fds = append(f.fds, f.accept(fd))
			client.Close()
		}
		if state == servingWithoutListener {
			unix.Close(fd)
			return
		}
	}
	f.fds = append(f.fds, fd)
}

func (f *socketFactory) accept(listener int) int {
	fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
	for errors.Is(err, unix.EINTR) {
		fd, _, err = unix.Accept4(listener, unix.SOCK_CLOEXEC)
	}
	hosttest.Must(f.t, err)
	return fd
}

// compare tries every bind of a port for real, and checks the prediction against the result.
func (f *socketFactory) compare(scanner *Scanner, key port.Key, verdicts map[port.Overlap]int) {
	holders := scanner.Probe(port.Ranges{port.One(key.Port)}).Sockets
	for _, bind := range f.allBinds(key) {
		fd, err := hosttest.Bind(bind)
		if err == nil {
			unix.Close(fd)
		} else if !errors.Is(err, unix.EADDRINUSE) {
			f.t.Fatalf("%s: %v", bind.At(bind.Addr), err)
		}
		predicted, asked := port.Apart, bind.At(bind.Addr)
		bind.Addr = bind.Addr.Unmap()
		for i := range holders {
			predicted = max(predicted, bind.Against(&holders[i]))
		}
		verdicts[predicted]++
		if predicted == port.Apart && err != nil || predicted == port.Overlaps && err == nil {
			f.t.Fatalf("binding %v, stack %d, device %q gave %v, but the rule says %d against %+v",
				asked, bind.Stack, bind.Device, err, predicted, holders)
		}
	}
}

func TestOverlapRuleAgainstTheKernel(t *testing.T) {
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	factory, scanner, verdicts := newSocketFactory(t), newProbingScanner(t), map[port.Overlap]int{}
	number := uint16(2000)
	for _, protocol := range []port.Protocol{port.TCP, port.UDP} {
		for _, bind := range factory.allBinds(port.Key{Protocol: protocol}) {
			for state := range socketStateCount {
				number++
				bind.Port = number
				factory.openSocket(bind, state)
				factory.compare(scanner, bind.Key, verdicts)
				factory.closeAll()
			}
		}
	}
	wantMostlyCertain(t, verdicts)
}

func TestRandomSocketsAgainstTheKernel(t *testing.T) {
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	factory, scanner, verdicts := newSocketFactory(t), newProbingScanner(t), map[port.Overlap]int{}
	random := rand.New(rand.NewPCG(1, 2))
	for number := uint16(2000); number < 2400; number++ {
		keys := []port.Key{{Protocol: port.TCP, Port: number}, {Protocol: port.UDP, Port: number}}
		for range random.IntN(7) {
			binds := factory.allBinds(keys[random.IntN(2)])
			factory.openSocket(binds[random.IntN(len(binds))], socketState(random.IntN(int(socketStateCount))))
		}
		for _, key := range keys {
			factory.compare(scanner, key, verdicts)
		}
		factory.closeAll()
	}
	wantMostlyCertain(t, verdicts)
}

// wantMostlyCertain fails if too many predictions are Perhaps. Only IPv6 connections should give that.
func wantMostlyCertain(t *testing.T, verdicts map[port.Overlap]int) {
	t.Helper()
	t.Logf("apart %d, perhaps %d, overlaps %d", verdicts[port.Apart], verdicts[port.Perhaps], verdicts[port.Overlaps])
	if 10*verdicts[port.Perhaps] > min(verdicts[port.Apart], verdicts[port.Overlaps]) {
		t.Error("too few predictions are certain")
	}
}

func TestProbeDescribesHolders(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	factory, scanner := newSocketFactory(t), newProbingScanner(t)
	at := func(number int) port.Bind { return hosttest.At(port.TCP, fmt.Sprint("127.0.0.1:", number)) }
	for state := range socketStateCount {
		factory.openSocket(at(10250+int(state)), state)
	}
	factory.openSocket(hosttest.At(port.UDP, "127.0.0.1:10260"), outgoing)
	factory.openSocket(at(10256), listening) // between the ranges

	type summary struct {
		Port                           uint16
		State                          port.State
		Accepted, Owned, ToPeer, Timed bool
	}
	var got []summary
	for _, s := range scanner.Probe(port.Ranges{port.One(10260), {From: 10250, To: 10255}}).Sockets {
		got = append(got, summary{
			s.Port, s.State, s.Accepted, s.Owner.PID == int32(os.Getpid()), s.Peer.Port() == peerPort,
			s.Expires > 30*time.Second,
		})
	}
	equal(t, "holders", got, []summary{
		{Port: 10250, State: port.Listen, Owned: true},
		{Port: 10251, State: port.Bound, Owned: true},
		{Port: 10252, State: port.Connected, Owned: true, ToPeer: true},
		{Port: 10253, State: port.TimeWait, ToPeer: true, Timed: true},
		{Port: 10254, State: port.Listen, Owned: true},
		{Port: 10255, State: port.Connected, Owned: true, Accepted: true},
		{Port: 10260, State: port.Connected, Owned: true, ToPeer: true},
	})
}

func TestProbeMergesTheConnectionsOfAClosedListener(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	// On an ephemeral port, only having seen the listener tells which side these are.
	factory, scanner := newSocketFactory(t), newProbingScanner(t)
	listener := hosttest.Listen(t, hosttest.At(port.TCP, "127.0.0.1:40000"))
	scan(scanner)
	for range 5 {
		client, err := net.Dial("tcp", "127.0.0.1:40000")
		hosttest.Must(t, err)
		unix.Close(factory.accept(int(listener.Fd())))
		_, _ = client.Read(make([]byte, 1))
		client.Close()
	}
	listener.Close()
	scan(scanner)
	sockets := scanner.Probe(port.Ranges{port.One(40000)}).Sockets
	if len(sockets) != 1 || sockets[0].State != port.TimeWait || sockets[0].Count != 5 || !sockets[0].Accepted {
		t.Errorf("got %+v, want five accepted connections in TIME_WAIT as one", sockets)
	}
}

func TestAListenerThatOpensOrClosesDuringAProbeIsOneHolder(t *testing.T) {
	listener := socket.Entry{Key: port.Key{Protocol: port.TCP, Port: 80}, Addr: netip.IPv4Unspecified(), State: port.Listen, Inode: 7}
	for inode, want := range map[uint32]int{7: 1, 0: 1, 8: 2} {
		bound := listener
		bound.State, bound.Inode = port.Bound, inode
		groups := map[socket.Entry]*socketGroup{listener: {sample: listener}, bound: {sample: bound}}
		equal(t, fmt.Sprint("holders beside inode ", inode), len(distinctHolders(groups)), want)
	}
}
