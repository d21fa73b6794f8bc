// SPDX-License-Identifier: MIT OR GPL-2.0-only
//
// Lists the TCP sockets of one network namespace that are bound, and neither listen nor are connected.
// It is an iterator over all descriptors, which runs only while it is read and changes nothing.
// The kernel loads an iterator only under a licence that is compatible with the GPL.
//
// The file includes no header, so that its object depends on clang alone.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))

// The kernel's types, as far as they are used. The loader takes their layout from the kernel's BTF.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common { u32 inum; };
struct net { struct ns_common ns; };
typedef struct { struct net *net; } possible_net_t;
struct in6_addr { union { u8 u6_addr8[16]; } in6_u; };
struct sock_common {
	u32 skc_rcv_saddr;
	u16 skc_num, skc_family;
	volatile u8 skc_state;
	u8 skc_ipv6only : 1;
	int skc_bound_dev_if;
	possible_net_t skc_net;
	struct in6_addr skc_v6_rcv_saddr;
};
struct sock {
	struct sock_common __sk_common;
	u16 sk_protocol;
};
struct mptcp_sock { struct sock *first; };
typedef struct { u32 val; } kuid_t;
struct inode {
	u16 i_mode;
	kuid_t i_uid;
	unsigned long i_ino;
};
struct file {
	struct inode *f_inode;
	void *private_data;
};
struct socket {
	short type;
	struct file *file;
	struct sock *sk;
};
struct kernfs_node { u64 id; };
struct cgroup { struct kernfs_node *kn; };
struct css_set { struct cgroup *dfl_cgrp; };
struct task_struct { struct css_set *cgroups; };
struct seq_file;
struct bpf_iter_meta { struct seq_file *seq; };
struct bpf_iter__task_file {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
	struct file *file;
};
#pragma clang attribute pop

static long (*probe_read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*seq_write)(struct seq_file *to, const void *data, u32 size) = (void *)127;

// From enum bpf_core_relo_kind.
enum { BYTE_OFFSET, BYTE_SIZE, EXISTS, LEFT_SHIFT = 4, RIGHT_SHIFT };
#define INFO(field, kind) __builtin_preserve_field_info(field, kind)

// READ gives zero for memory that cannot be read.
#define READ(field) ({ \
	typeof(field) value; \
	probe_read_kernel((void *)&value, sizeof value, (const void *)&(field)); \
	value; \
})

// READ_BITS is for a field that is a bit field in some kernels.
#define READ_BITS(base, field) ({ \
	u64 value = 0; \
	probe_read_kernel(&value, INFO((base)->field, BYTE_SIZE), (void *)(base) + INFO((base)->field, BYTE_OFFSET)); \
	value << INFO((base)->field, LEFT_SHIFT) >> INFO((base)->field, RIGHT_SHIFT); \
})

enum { S_IFMT = 0170000, S_IFSOCK = 0140000, SOCK_STREAM = 1, AF_INET = 2, AF_INET6 = 10 };
enum { IPPROTO_TCP = 6, IPPROTO_MPTCP = 262, TCP_CLOSE = 7 };

// bound.go mirrors this.
struct record {
	u64 cgroup;
	u32 addr[4]; // IPv4 is v4-mapped
	u32 inode, uid, link;
	u16 port;
	u8 v6only, padding;
};

volatile const u32 netns_inode = 0;

// tcp_of returns the TCP socket behind a descriptor, if there is one.
INLINE struct sock *tcp_of(struct file *file)
{
	if ((file->f_inode->i_mode & S_IFMT) != S_IFSOCK)
		return 0;
	// A descriptor of a Unix socket's path has the same mode, and no socket.
	struct socket *socket = READ(file->private_data);
	if (READ(socket->file) != file || READ(socket->type) != SOCK_STREAM)
		return 0;
	struct sock *sk = READ(socket->sk);
	u16 family = READ(sk->__sk_common.skc_family);
	if (family != AF_INET && family != AF_INET6)
		return 0;
	u64 protocol = READ_BITS(sk, sk_protocol);
	struct mptcp_sock *multipath = (void *)sk;
	if (protocol == IPPROTO_MPTCP && INFO(multipath->first, EXISTS))
		return READ(multipath->first); // its first subflow holds the port
	return protocol == IPPROTO_TCP ? sk : 0;
}

SECTION("iter/task_file") int list_bound(struct bpf_iter__task_file *context)
{
	struct task_struct *task = context->task;
	struct file *file = context->file;
	if (!task || !file)
		return 0;
	struct sock_common *common = (void *)tcp_of(file);
	if (!common || READ(common->skc_state) != TCP_CLOSE)
		return 0;
	struct net *net = READ(common->skc_net.net);
	struct record record = {.port = READ(common->skc_num)};
	if (record.port == 0 || READ(net->ns.inum) != netns_inode)
		return 0;
	if (INFO(common->skc_v6_rcv_saddr, EXISTS) && READ(common->skc_family) == AF_INET6) {
		probe_read_kernel(record.addr, sizeof record.addr, &common->skc_v6_rcv_saddr);
		record.v6only = READ_BITS(common, skc_ipv6only);
	} else {
		record.addr[2] = __builtin_bswap32(0xffff);
		record.addr[3] = READ(common->skc_rcv_saddr);
	}
	record.link = READ(common->skc_bound_dev_if);
	record.inode = file->f_inode->i_ino;
	record.uid = file->f_inode->i_uid.val;
	struct css_set *cgroups = READ(task->cgroups);
	struct cgroup *cgroup = READ(cgroups->dfl_cgrp);
	struct kernfs_node *node = READ(cgroup->kn);
	record.cgroup = READ(node->id);
	seq_write(context->meta->seq, &record, sizeof record);
	return 0;
}

char licence_text[] SECTION("license") = "Dual MIT/GPL";
