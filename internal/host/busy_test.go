//go:build linux

package host

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv"
)

// hold gives sockets to processes of that name, a thousand to each.
func hold(t *testing.T, name string, count int, open func(i int) *os.File) {
	t.Helper()
	for first := 0; first < count; first += 1000 {
		var files []*os.File
		for i := first; i < min(first+1000, count); i++ {
			files = append(files, open(i))
		}
		hosttest.Child{Name: name, Files: files}.Start(t)
		for _, file := range files {
			file.Close()
		}
	}
}

func TestSixtyThousandPortsAreOneBlock(t *testing.T) {
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	hold(t, "media", 60_000, func(i int) *os.File { return hosttest.Listen(t, hosttest.At(port.UDP, fmt.Sprint("0.0.0.0:", 2000+i))) })
	hosttest.Listen(t, hosttest.At(port.TCP, "0.0.0.0:65000"))
	scanner := newScanner(t, Options{})
	snapshot := scan(scanner)
	if len(snapshot.Sockets) != 1 || len(snapshot.Blocks) != 1 || gapOf(snapshot, port.SourceSockets) != "" {
		t.Fatalf("got %d sockets, %d blocks and the gaps %v", len(snapshot.Sockets), len(snapshot.Blocks), snapshot.Gaps)
	}
	equal(t, "ports", snapshot.Blocks[0].Ports.Ranges(), port.Ranges{{From: 2000, To: 61999}})
	equal(t, "owner of many processes", snapshot.Blocks[0].Owner.PID, 0)

	core := local(t, scanner)
	equal(t, "warnings", warnings(t, core), []string{"UndeclaredBind 2000", "UndeclaredBind 65000"})
	wantWhy(t, core, hosttest.At(port.TCP, "0.0.0.0:5000"), report.VerdictFree, "5000")
	if holders := why(t, core, hosttest.At(port.UDP, "0.0.0.0:61000")).Nodes[0].Holders; len(holders) != 1 || holders[0].PID == 0 {
		t.Errorf("one port of the block is held by %+v", holders)
	}
	free, err := core.Free(t.Context(), query.Free{Protocol: port.UDP, Range: port.Range{From: 1999, To: 62000}})
	hosttest.Must(t, err)
	equal(t, "free", free.Ports, []report.FreePort{{Protocol: port.UDP, Port: 1999}, {Protocol: port.UDP, Port: 62000}})
	if all := scanner.Probe(port.Ranges{port.All}); all.Gap != "" || !slices.ContainsFunc(all.Sockets, func(s port.Socket) bool { return s.Port == 65000 }) {
		t.Errorf("a probe of all ports has %d sockets and the gap %q", len(all.Sockets), all.Gap)
	}
}

func TestWorkersCountOnce(t *testing.T) {
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	const workers, ports = 500, 12
	hold(t, "worker", workers*ports, func(i int) *os.File {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		hosttest.Must(t, err)
		hosttest.Must(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
		hosttest.Must(t, unix.Bind(fd, &unix.SockaddrInet4{Port: 4000 + i%ports}))
		return os.NewFile(uintptr(fd), "worker")
	})
	snapshot := scan(newScanner(t, Options{}))
	equal(t, "sockets", len(snapshot.Sockets), ports)
	equal(t, "gap", gapOf(snapshot, port.SourceSockets), "")
	for _, s := range snapshot.Sockets {
		equal(t, "workers", s.Count, workers)
	}
}

func TestFloodThatCannotBeFoldedHidesOnlyItsOwnPorts(t *testing.T) {
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	hold(t, "flood", 5000, func(i int) *os.File {
		addr := netip.AddrFrom4([4]byte{127, 1, byte(i / 250), byte(1 + i%250)})
		return hosttest.Listen(t, port.Bind{Key: port.Key{Protocol: port.UDP, Port: 4000}, Addr: addr})
	})
	hosttest.Child{Name: "other"}.Start(t).Do(t, "udp4 :60000; tcp4 :65000")
	scanner := newScanner(t, Options{})
	snapshot := scan(scanner)
	core := local(t, scanner)
	drift, err := core.Drift(t.Context(), query.Drift{})
	hosttest.Must(t, err)
	if !slices.ContainsFunc(drift.Coverage.Gaps, func(gap report.Gap) bool { return gap.Reason == "too many to list on 1 port within 4000/UDP" }) {
		t.Errorf("drift has the gaps %+v", drift.Coverage.Gaps)
	}
	free, err := core.Free(t.Context(), query.Free{Protocol: port.UDP, Range: port.One(7000)})
	if err != nil || len(free.Ports) != 1 || free.Coverage.Lacks(port.SourceSockets) {
		t.Errorf("free gave %+v, %v", free, err)
	}
	for _, number := range []uint16{60000, 65000} {
		equal(t, "the other owner", ownerOn(snapshot, number).Process, "other")
	}
	wantWhy(t, core, hosttest.At(port.TCP, "0.0.0.0:80"), report.VerdictFree, "80")
}

func TestBlockFollowsItsPorts(t *testing.T) {
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	server := hosttest.Child{Name: "media"}.Start(t)
	server.Do(t, "media 10000-29999 500 200")
	scanner := newScanner(t, Options{})
	first := scan(scanner).Blocks[0]
	later := await(t, scanner, "a hundred new ports", func(s *port.Snapshot) bool {
		if len(s.Blocks) != 1 || len(s.Sockets) > 0 {
			t.Fatalf("got the sockets %+v beside %d blocks", s.Sockets, len(s.Blocks))
		}
		return s.Blocks[0].Ports.Without(first.Ports).Len() > 100
	}).Blocks[0]
	equal(t, "all but the ports", later.Socket, first.Socket)
	equal(t, "pid", later.Owner.PID, server.PID())
}

func TestMediaServersHideNoFailureAndInventNone(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	// Two binds in five meet a port that is taken.
	for _, name := range []string{"first", "second"} {
		h.unit(name).Do(t, "media 10000-11999 400 100")
	}
	holder, victim, busy := h.unit("holder"), h.unit("victim"), h.unit("busy")
	const conflicts = 20
	for i := range conflicts {
		holder.Do(t, fmt.Sprint("udp4 :", 5000+i))
		victim.Do(t, fmt.Sprint("udp4 :", 5000+i))
		time.Sleep(100 * time.Millisecond)
	}
	// A server's own failures count too, before its flood and in the middle of it.
	holder.Do(t, "udp4 :5060; tcp4 :6000; udp4 :6001")
	busy.Do(t, "udp4 :5060; media 20000-29999 400 100; tcp4 :6000; udp4 :6001")
	lasting := func(s *port.Snapshot) (units []string) {
		for _, f := range s.FailedBinds {
			if !f.MovedOn && len(f.Holders) > 0 {
				units = append(units, f.Owner.Unit)
			}
		}
		return units
	}
	snapshot := await(t, h.Scanner, "the busy server's failures", func(s *port.Snapshot) bool { return len(lasting(s)) >= conflicts+3 })
	equal(t, "failures", lasting(snapshot), append(slices.Repeat([]string{"victim.service"}, conflicts), "busy.service", "busy.service", "busy.service"))
	equal(t, "gap", gapOf(snapshot, port.SourceBinds), "")
}
