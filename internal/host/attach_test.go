//go:build linux

package host

import (
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

// These tests put the bind hooks beside other programs' cgroups and attachments.

func (h *hookedScanner) awaitHooks(cgroup string, count int) {
	h.t.Helper()
	await(h.t, h.Scanner, "the hooks on "+cgroup, func(*port.Snapshot) bool {
		return hosttest.BindPrograms(h.t, cgroup) == count
	})
}

func (h *hookedScanner) awaitBinds(read bool) *port.Snapshot {
	h.t.Helper()
	return await(h.t, h.Scanner, "a change in the gap", func(s *port.Snapshot) bool { return s.Has(port.SourceBinds) == read })
}

func TestCiliumCanSetUpBesideTheHooks(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	if hosttest.DetachLikeCilium(t, h.root+"/kubepods") == nil {
		t.Fatal("the calls succeed on a cgroup that has the hooks, and so prove nothing")
	}
	hosttest.Must(t, hosttest.DetachLikeCilium(t, h.root))
	equal(t, "programs on the root", hosttest.BindPrograms(t, h.root), 0)

	h.unit("holder").Do(t, "tcp4 :80")
	h.unit("web").Do(t, "tcp4 :80")
	hosttest.Child{Name: "pod", Cgroup: containerCgroup(t, h.root, "a")}.Start(t).Do(t, "tcp4 :80")
	var owners []string
	for _, failure := range h.failures() {
		owners = append(owners, failure.Owner.Unit+failure.Owner.PodUID)
	}
	equal(t, "who failed", owners, []string{"web.service", podUID})
}

func TestHooksFollowNewCgroups(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	// The second round reuses the name, as a restarted slice does.
	for round, unit := range []string{"first.service", "second.service"} {
		cgroup := hosttest.Cgroup(t, h.root, "late.slice/"+unit)
		h.awaitHooks(h.root+"/late.slice", 4)
		child := hosttest.Child{Name: "late", Cgroup: cgroup}.Start(t)
		child.Do(t, "tcp4 192.0.2.1:80")
		if failures := h.failures(); len(failures) != round+1 || failures[round].Owner.Unit != unit {
			t.Errorf("the failures are %+v", failures)
		}
		child.Stop()
		hosttest.Must(t, os.Remove(cgroup))
		hosttest.Must(t, os.Remove(h.root+"/late.slice"))
	}
	wantGap(t, scan(h.Scanner), port.SourceBinds, true, "")
}

func TestAnotherAttachmentKeepsTheHooksOutOfOneCgroup(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	root := hosttest.CgroupRoot(t)
	guarded, web := hosttest.Cgroup(t, root, "guarded.slice"), hosttest.Cgroup(t, root, "system.slice/web.service")
	hosttest.DenyBinds(t, guarded, 0)
	scanner := newScanner(t, Options{CgroupRoot: root, BindHooks: true})
	wantGap(t, scan(scanner), port.SourceBinds, false,
		"not on the cgroup /guarded.slice: another eBPF program has the bind4 hook to itself")
	equal(t, "programs left there", hosttest.BindPrograms(t, guarded), 1)

	hosttest.Child{Name: "web", Cgroup: web}.Start(t).Do(t, "tcp4 192.0.2.1:80")
	await(t, scanner, "a failure in another cgroup", func(snapshot *port.Snapshot) bool {
		return slices.ContainsFunc(snapshot.FailedBinds, func(f port.FailedBind) bool { return f.Owner.Unit == "web.service" })
	})
}

// Hooks on a child would take the place of such a program, and so let through what it denies.
func TestHooksDetachForAnExclusiveProgramOnTheRoot(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	h := newHookedScanner(t)
	server := h.unit("server")
	for _, flags := range []uint32{0, unix.BPF_F_ALLOW_OVERRIDE} {
		detach := hosttest.DenyBinds(t, h.root, flags)
		gap := gapOf(h.awaitBinds(false), port.SourceBinds)
		if !strings.Contains(gap, "another eBPF program") || strings.Contains(gap, "CAP_") {
			t.Errorf("the gap is %q", gap)
		}
		restarted := open(Options{CgroupRoot: h.root, BindHooks: true}, false)
		wantGap(t, scan(restarted), port.SourceBinds, false, "on the root, another eBPF program")
		equal(t, "a bind that the program denies", server.Do(t, "tcp4 :80"), false)
		detach()
		h.awaitBinds(true)
		await(t, restarted, "its hooks", func(s *port.Snapshot) bool { return s.Has(port.SourceBinds) })
		hosttest.Must(t, restarted.Close())
	}
}

func TestHooksShareWithAProgramThatAllowsIt(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	root := hosttest.CgroupRoot(t)
	server := hosttest.Child{Name: "server", Cgroup: hosttest.Cgroup(t, root, "system.slice")}.Start(t)
	hosttest.DenyBinds(t, root, unix.BPF_F_ALLOW_MULTI)
	equal(t, "gap", gapOf(scan(newScanner(t, Options{CgroupRoot: root, BindHooks: true})), port.SourceBinds), "")
	equal(t, "a bind that the program denies", server.Do(t, "tcp4 :80"), false)
}

func TestPodsInTheRootCgroupAreAGap(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	// This process plays the agent: its cgroup path is a pod's, and it is in the cgroup that is given as the
	// root.
	root := containerCgroup(t, hosttest.CgroupRoot(t), "a")
	hosttest.Within(t, root, func() {
		wantGap(t, scan(newScanner(t, Options{CgroupRoot: root, BindHooks: true})), port.SourceBinds, false,
			"pods run in the root")
	})
}
