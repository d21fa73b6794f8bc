//go:build linux

package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

// testPod is a pod with a network namespace of its own.
type testPod struct {
	t        *testing.T
	uid, dir string
	network  hosttest.Namespace
	number   int
	runs     int
}

// container is one run of a container.
type container struct {
	*hosttest.Child
	t       *testing.T
	id, dir string
}

func startPod(t *testing.T, root string, number int) *testPod {
	p := &testPod{t: t, uid: fmt.Sprintf("00000000-0000-0000-0000-%012d", number), number: number}
	p.dir = hosttest.Cgroup(t, root, "kubepods/burstable/pod"+p.uid)
	pause := hosttest.Child{Name: "pause", Cgroup: hosttest.Cgroup(t, p.dir, p.nextID()), OwnNetwork: true}.Start(t)
	p.network = hosttest.Namespace(pause.PID())
	return p
}

func (p *testPod) nextID() string {
	p.runs++
	return fmt.Sprintf("%032d%032d", p.number, p.runs)
}

func (p *testPod) start(program string) container {
	c := container{t: p.t, id: p.nextID()}
	c.dir = hosttest.Cgroup(p.t, p.dir, c.id)
	p.network.Do(p.t, func() { c.Child = hosttest.Child{Name: program, Cgroup: c.dir}.Start(p.t) })
	return c
}

// crash also removes the cgroup, as a runtime does.
func (c container) crash(requests string) {
	c.Crash(c.t, requests)
	hosttest.Must(c.t, os.Remove(c.dir))
}

func (p *testPod) owner(c container, program string) port.Owner {
	return port.Owner{PID: c.PID(), Process: program, PodUID: p.uid, ContainerID: c.id}
}

func (p *testPod) trace(scanner *Scanner, ports ...port.Range) port.Trace {
	return scanner.Trace(p.t.Context(), port.TraceRequest{Inside: []string{p.uid}, FailedOn: ports})
}

func (p *testPod) onlyFailure(scanner *Scanner) port.FailedBind {
	p.t.Helper()
	failures := p.trace(scanner).PodFailures
	if len(failures) != 1 {
		p.t.Fatalf("got %+v, want one failed bind", failures)
	}
	return failures[0]
}

func TestSidecarHasThePort(t *testing.T) {
	t.Run("in the node's pid namespace", func(t *testing.T) { sidecarHasThePort(t, hosttest.Isolated) })
	t.Run("in another", func(t *testing.T) { sidecarHasThePort(t, hosttest.IsolatedAsInit) })
}

func sidecarHasThePort(t *testing.T, isolated func(*testing.T, ...string) bool) {
	testenv.Root(t)
	if !isolated(t) {
		return
	}
	h := newHookedScanner(t)
	before, pod := scan(h.Scanner), startPod(t, h.root, 1)
	sidecar := pod.start("envoy")
	sidecar.Do(t, "tcp :8080")
	for run := range uint32(3) {
		main := pod.start("app")
		main.crash("tcp4 :8080")
		f := pod.onlyFailure(h.Scanner)
		equal(t, "owner", f.Owner, port.Owner{Process: "app", PodUID: pod.uid, ContainerID: main.id})
		if f.Count != run+1 || f.Self || len(f.Holders) != 1 || f.Holders[0].Owner != pod.owner(sidecar, "envoy") {
			t.Errorf("run %d: got %+v", run, f)
		}
	}
	trace := pod.trace(h.Scanner)
	equal(t, "inside", trace.Inside, []port.PodInside{{UID: pod.uid, Sockets: trace.PodFailures[0].Holders}})
	if trace.PodBindsSince.IsZero() || trace.PodBindsSince.After(trace.PodFailures[0].Last) || trace.PathGap != "" {
		t.Errorf("got %+v", trace)
	}
	for number, want := range map[uint16]int{8080: 1, 8081: 0} {
		equal(t, "by port", len(h.Trace(t.Context(), port.TraceRequest{FailedOn: port.Ranges{port.One(number)}}).PodFailures), want)
	}

	sidecar.crash("")
	sidecar = pod.start("envoy")
	sidecar.Do(t, "tcp :8080")
	equal(t, "count after the sidecar's restart", pod.onlyFailure(h.Scanner).Count, 3)
	sidecar.crash("")
	equal(t, "the next run gets the port", pod.start("app").Do(t, "tcp4 :8080"), true)
	equal(t, "after that", pod.trace(h.Scanner).PodFailures, nil)

	if scan(h.Scanner) != before || len(h.Wake()) > 0 || h.Usage().FailedBinds > 0 {
		t.Errorf("the node has noticed: %+v", scan(h.Scanner))
	}
}

func TestPodsFailureIsRecordedUnasked(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	pod := startPod(t, h.root, 1)
	holder := pod.start("holder")
	holder.Do(t, "udp4 :53")
	pod.start("app").crash("udp4 :53")
	time.Sleep(3 * time.Second)
	holder.crash("")
	if f := pod.onlyFailure(h.Scanner); len(f.Holders) != 1 || f.Holders[0].Owner.ContainerID != holder.id {
		t.Errorf("got %+v", f)
	}
}

func TestContainersOfOneProgramGoByTheirNames(t *testing.T) {
	testenv.Root(t)
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	hosttest.Must(t, unix.Mount("tmpfs", "/var/log", "tmpfs", 0, ""))
	hosttest.Must(t, os.Mkdir("/var/log/containers", 0o755))
	h := newHookedScanner(t)
	pod := startPod(t, h.root, 1)
	start := func(name string) container {
		c := pod.start("python3")
		hosttest.Must(t, os.Symlink("0.log", "/var/log/containers/web-0_shop_"+name+"-"+c.id+".log"))
		return c
	}
	counts := func() (counts []uint32) {
		for _, f := range pod.trace(h.Scanner).PodFailures {
			counts = append(counts, f.Count)
		}
		return slices.Sorted(slices.Values(counts))
	}
	sidecar := start("side-car")
	sidecar.Do(t, "tcp4 :8080")
	for _, name := range []string{"main", "other", "main"} {
		start(name).crash("tcp4 :8080")
	}
	equal(t, "counts", counts(), []uint32{1, 2})
	sidecar.crash("")
	start("side-car").crash("tcp4 :8080")
	equal(t, "after the sidecar's success", counts(), []uint32{1, 2})
	start("other").Do(t, "tcp4 :8080")
	equal(t, "after that of another", counts(), []uint32{2})
}

func TestWhatElseFailsInAPod(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	self, search, fallback, busy := startPod(t, h.root, 1), startPod(t, h.root, 2), startPod(t, h.root, 3), startPod(t, h.root, 4)

	// The next run has the port by the time that the agent looks.
	first, second := self.start("app"), self.start("app")
	first.crash("tcp :80; tcp4 :80")
	second.Do(t, "tcp :80")
	if f := self.onlyFailure(h.Scanner); !f.Self || f.Owner.PID != 0 || len(f.Holders) != 1 || f.Holders[0].Owner.ContainerID != first.id {
		t.Errorf("a collision with itself: got %+v", f)
	}
	second.crash("tcp4 :80")
	equal(t, "its count", self.onlyFailure(h.Scanner).Count, 2)

	for _, pod := range []*testPod{search, fallback, busy} {
		pod.start("holder").Do(t, "tcp :80")
	}
	search.start("app").Do(t, "tcp :80; tcp :81")
	if f := search.onlyFailure(h.Scanner); f.Count != 1 || f.MovedTo != 81 || f.Owner.PID == 0 {
		t.Errorf("a search: got %+v", f)
	}
	fallback.start("app").Do(t, "tcp :80; tcp :0")
	if f := fallback.onlyFailure(h.Scanner); !f.MovedOn || f.Fallback == 0 {
		t.Errorf("a fallback: got %+v", f)
	}
	busy.start("app").Do(t, "tcp :80"+strings.Repeat("; try udp :5000; try udp :0", 100))
	equal(t, "a failure before many successes", busy.onlyFailure(h.Scanner).Port, 80)

	retrying := startPod(t, h.root, 5)
	holder, app := retrying.start("holder"), retrying.start("app")
	holder.Do(t, "tcp :80")
	app.Do(t, "tcp :80")
	retrying.onlyFailure(h.Scanner)
	holder.crash("")
	app.Do(t, "tcp :80"+strings.Repeat("; try udp :5000", 100))
	equal(t, "after a success before many others", retrying.trace(h.Scanner).PodFailures, nil)

	outside := hosttest.Child{Name: "docker", Cgroup: hosttest.Cgroup(t, h.root, "system.slice/docker-"+containerID("d")+".scope"), OwnNetwork: true}
	equal(t, "the second bind works", outside.Start(t).Do(t, "tcp :99; tcp :99"), false)
	equal(t, "outside Kubernetes", h.Trace(t.Context(), port.TraceRequest{FailedOn: port.Ranges{port.One(99)}}).PodFailures, nil)
}

func TestNoisyPodsCrowdOutNobody(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	quiet := startPod(t, h.root, 1)
	quiet.start("holder").Do(t, "tcp4 :80")
	quiet.start("app").crash("tcp4 :80")
	h.unit("victim").Do(t, "tcp4 192.0.2.1:80")
	var flood []string
	for number := range 1000 {
		flood = append(flood, fmt.Sprint("udp6 [2001:db8::1]:", 10000+number))
	}
	var noisy *testPod
	for number := range port.MaxPodFailures/port.MaxFailuresOfPod + 2 {
		noisy = startPod(t, h.root, 2+number)
		noisy.start("storm").Do(t, strings.Join(flood, ";"))
	}
	all := h.Trace(t.Context(), port.TraceRequest{FailedOn: port.Ranges{port.All}})
	equal(t, "failures of all pods", len(all.PodFailures), port.MaxPodFailures)
	if trace := noisy.trace(h.Scanner); len(trace.PodFailures) > port.MaxFailuresOfPod || !trace.PodBindsSince.After(all.PodBindsSince) {
		t.Errorf("a noisy pod has %d failures, and lacks none since %s", len(trace.PodFailures), trace.PodBindsSince)
	}
	if f := quiet.onlyFailure(h.Scanner); !quiet.trace(h.Scanner).PodBindsSince.Before(f.Last) {
		t.Error("the quiet pod is said to lack failures")
	}
	equal(t, "the node's own", h.onlyFailure().Owner.Unit, "victim.service")
	equal(t, "gap", gapOf(scan(h.Scanner), port.SourceBinds), "")
}

func TestLookingInsideAPod(t *testing.T) {
	t.Run("by entering it", func(t *testing.T) { lookInside(t, true, true) })
	t.Run("through /proc", func(t *testing.T) { lookInside(t, false, true) })
	t.Run("without cgroups", func(t *testing.T) { lookInside(t, true, false) })
}

func lookInside(t *testing.T, mayEnter, hasCgroups bool) {
	testenv.Root(t)
	if !hosttest.Isolated(t, "ip", "setpriv") {
		return
	}
	root := hosttest.CgroupRoot(t)
	pod, other := startPod(t, root, 1), startPod(t, root, 2)
	other.start("other").Do(t, "tcp4 :80")
	pod.network.Do(t, func() {
		hosttest.Run(t, "ip link set lo up", "")
		hosttest.Sysctl(t, "ip_local_port_range", "40000 40000")
	})
	server, client := pod.start("server"), pod.start("client")
	server.Do(t, "tcp4 :80; udp6 [::1]:80; tcp4 :81")
	client.Do(t, "dial 127.0.0.1:80")
	hosttest.Child{Name: "agent", Cgroup: containerCgroup(t, root, "a")}.Start(t)
	if !hasCgroups {
		root = t.TempDir()
	}
	trace := traceInProcess(t, root, mayEnter, port.TraceRequest{
		Inside: []string{pod.uid, podUID, "gone"}, FailedOn: port.Ranges{port.One(80), port.One(40000)},
	})
	got := map[string]port.Owner{}
	for _, s := range trace.Inside[0].Sockets {
		got[fmt.Sprint(s.At(s.Addr), " ", s.State)] = s.Owner
		if s.Protocol == port.UDP && (s.Stack != port.StackUnknown) != mayEnter {
			t.Errorf("only sock_diag shows the stack, and it is %d", s.Stack)
		}
	}
	equal(t, "sockets", got, map[string]port.Owner{
		"TCP 0.0.0.0:80 listen": pod.owner(server, "server"), "UDP [::1]:80 listen": pod.owner(server, "server"),
		"TCP 127.0.0.1:40000 connected": pod.owner(client, "client"),
	})
	trace.Inside[0].Sockets = nil
	equal(t, "the rest", trace, port.Trace{Inside: []port.PodInside{
		{UID: pod.uid}, {UID: podUID, Gap: "the pod shares the node's network namespace"},
		{UID: "gone", Gap: "no process of the pod runs on the node"},
	}})

	client.Stop()
	server.Stop()
	pod.network.Do(t, func() {
		listener, err := net.Listen("tcp4", "127.0.0.1:82")
		hosttest.Must(t, err)
		defer listener.Close()
		dialed, err := net.Dial("tcp4", "127.0.0.1:82")
		hosttest.Must(t, err)
		accepted, err := listener.Accept()
		hosttest.Must(t, err)
		hosttest.Must(t, errors.Join(accepted.Close(), dialed.Close()))
	})
	trace = traceInProcess(t, root, mayEnter, port.TraceRequest{Inside: []string{pod.uid}, FailedOn: port.Ranges{port.One(82)}})
	if left := trace.Inside[0].Sockets; len(left) != 1 || left[0].State != port.TimeWait || left[0].Expires == 0 {
		t.Errorf("after the connection's end: %+v", left)
	}
}

const traceVariable = "PORTDRIFT_TEST_TRACE"

// traceInProcess traces in a process of its own, since capabilities belong to each thread.
func traceInProcess(t *testing.T, cgroupRoot string, mayEnter bool, request port.TraceRequest) (trace port.Trace) {
	t.Helper()
	self, err := os.Executable()
	hosttest.Must(t, err)
	command := exec.Command(self)
	if !mayEnter {
		command = exec.Command("setpriv", "--bounding-set", "-sys_admin", "--inh-caps", "-sys_admin", self)
	}
	input, err := json.Marshal(request)
	hosttest.Must(t, err)
	command.Env, command.Stdin, command.Stderr = []string{traceVariable + "=" + cgroupRoot}, bytes.NewReader(input), os.Stderr
	output, err := command.Output()
	hosttest.Must(t, err)
	hosttest.Must(t, json.Unmarshal(output, &trace))
	return trace
}

// traceOnce is the other side of traceInProcess.
func traceOnce(cgroupRoot string) {
	var request port.TraceRequest
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		panic(err)
	}
	trace := open(Options{CgroupRoot: cgroupRoot, Once: true}, false).Trace(context.Background(), request)
	if err := json.NewEncoder(os.Stdout).Encode(trace); err != nil {
		panic(err)
	}
}
