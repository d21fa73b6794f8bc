// Package host reads one node: its sockets and their owners, its NAT forwards, its failed binds and
// its network settings. It is read-only: it binds no port and changes no rule.
package host

// Options configures a Scanner.
type Options struct {
	// CgroupRoot is where the node's /sys/fs/cgroup is mounted, in the v2 or the hybrid layout.
	// Empty means /sys/fs/cgroup.
	CgroupRoot string
	// BPFRoot is where the node's bpffs is mounted, for Cilium's maps. Empty means /sys/fs/bpf, as this
	// process sees it or else as process 1 does.
	BPFRoot string
	// BindHooks attaches the eBPF programs that record failed binds.
	BindHooks bool
	// Once is for a single scan. It does not load the eBPF programs in advance, and leaves Since zero.
	Once bool
}
