//go:build linux

package hosttest

import (
	"os"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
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
	return attach(t, cgroup, flags, &ebpf.ProgramSpec{
		Type: ebpf.CGroupSockAddr, AttachType: ebpf.AttachCGroupInet4Bind, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
}

// ProtectPort refuses IPv4 binds to one port after the kernel has allowed them, as Cilium does for a node port.
func ProtectPort(t *testing.T, cgroup string, number uint16) {
	t.Helper()
	const sourcePort = 44 // in struct bpf_sock
	attach(t, cgroup, unix.BPF_F_ALLOW_MULTI, &ebpf.ProgramSpec{
		Type: ebpf.CGroupSock, AttachType: ebpf.AttachCGroupInet4PostBind, Instructions: asm.Instructions{
			asm.LoadMem(asm.R2, asm.R1, sourcePort, asm.Word),
			asm.Mov.Imm(asm.R0, 1),
			asm.JNE.Imm(asm.R2, int32(number), "end"),
			asm.Mov.Imm(asm.R0, 0),
			asm.Return().WithSymbol("end"),
		},
	})
}

func attach(t *testing.T, cgroup string, flags uint32, spec *ebpf.ProgramSpec) (detach func()) {
	t.Helper()
	hook := spec.AttachType
	program, err := ebpf.NewProgram(spec)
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
