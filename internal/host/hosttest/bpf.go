//go:build linux

package hosttest

import (
	"os"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
)

var bindHooks = []ebpf.AttachType{
	ebpf.AttachCGroupInet4Bind, ebpf.AttachCGroupInet6Bind, ebpf.AttachCGroupInet4PostBind, ebpf.AttachCGroupInet6PostBind,
}

// eachBindProgram visits the programs on the bind hooks of a cgroup itself.
func eachBindProgram(t *testing.T, cgroup string, visit func(dir int, hook ebpf.AttachType, id ebpf.ProgramID)) {
	t.Helper()
	dir, err := os.Open(cgroup)
	Must(t, err)
	defer dir.Close()
	for _, hook := range bindHooks {
		result, err := link.QueryPrograms(link.QueryOptions{Target: int(dir.Fd()), Attach: hook})
		Must(t, err)
		for _, program := range result.Programs {
			visit(int(dir.Fd()), hook, program.ID)
		}
	}
}

// BindPrograms counts the programs on the bind hooks of a cgroup itself.
func BindPrograms(t *testing.T, cgroup string) (count int) {
	t.Helper()
	eachBindProgram(t, cgroup, func(int, ebpf.AttachType, ebpf.ProgramID) { count++ })
	return count
}

// DetachLikeCilium does to a cgroup what Cilium does to the root each time it sets up its datapath:
// it lists the programs on the hooks that it does not use, and detaches them. An error ends the set-up.
func DetachLikeCilium(t *testing.T, cgroup string) (failure error) {
	t.Helper()
	eachBindProgram(t, cgroup, func(dir int, hook ebpf.AttachType, id ebpf.ProgramID) {
		program, err := ebpf.NewProgramFromID(id)
		Must(t, err)
		defer program.Close()
		if err := link.RawDetachProgram(link.RawDetachProgramOptions{Target: dir, Program: program, Attach: hook}); err != nil {
			failure = err
		}
	})
	return failure
}

// DenyBinds attaches a program that refuses every IPv4 bind in a cgroup, with the given flags of
// BPF_PROG_ATTACH. It stays until the returned function is called, or the cgroup is removed.
func DenyBinds(t *testing.T, cgroup string, flags uint32) (detach func()) {
	t.Helper()
	const hook = ebpf.AttachCGroupInet4Bind
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.CGroupSockAddr, AttachType: hook, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	Must(t, err)
	dir, err := os.Open(cgroup)
	Must(t, err)
	t.Cleanup(func() {
		program.Close()
		dir.Close()
	})
	Must(t, link.RawAttachProgram(link.RawAttachProgramOptions{
		Target: int(dir.Fd()), Program: program, Attach: hook, Flags: flags,
	}))
	return func() {
		Must(t, link.RawDetachProgram(link.RawDetachProgramOptions{Target: int(dir.Fd()), Program: program, Attach: hook}))
	}
}
