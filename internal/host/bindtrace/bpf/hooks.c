// SPDX-License-Identifier: Apache-2.0
//
// Reports each bind() to a chosen port in one network namespace. The bind hooks run on every attempt
// and the post_bind hooks only on success, so an attempt that stays in `pending` has failed.
//
// Every program returns ALLOW. The file includes no header, so that its object depends on clang alone.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define NUMBER(name, value) int (*name)[value]

// From linux/bpf.h, as far as they are used.
struct bpf_sock {
	u32 bound_dev_if;
};

struct bpf_sock_addr {
	u32 user_family, user_ip4, user_ip6[4], user_port, family, type, protocol, msg_src_ip4, msg_src_ip6[4];
	struct bpf_sock *sk;
};

enum { MAP_ARRAY = 2, MAP_LRU_HASH = 9, MAP_RINGBUF = 27 };

static void *(*map_lookup_elem)(void *map, const void *key) = (void *)1;
static long (*map_update_elem)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*map_delete_elem)(void *map, const void *key) = (void *)3;
static u64 (*ktime_get_ns)(void) = (void *)5;
static u64 (*get_current_pid_tgid)(void) = (void *)14;
static u64 (*get_current_uid_gid)(void) = (void *)15;
static long (*get_current_comm)(void *buffer, u32 size) = (void *)16;
static u64 (*get_socket_cookie)(void *context) = (void *)46;
static u64 (*get_current_cgroup_id)(void) = (void *)80;
static u64 (*get_netns_cookie)(void *context) = (void *)122;
static u64 (*get_current_ancestor_cgroup_id)(int level) = (void *)123;
static long (*ringbuf_output)(void *ring, void *data, u64 size, u64 flags) = (void *)130;

enum { ALLOW = 1 };
enum { IPPROTO_TCP = 6, IPPROTO_UDP = 17, IPPROTO_MPTCP = 262 };
enum { MAX_CGROUP_DEPTH = 16, EVENTS_A_SECOND = 128 };

// event.go mirrors this.
struct event {
	u64 time, socket, cgroup, parent_cgroup;
	u32 addr[4]; // IPv4 is v4-mapped
	char comm[16];
	u32 pid, uid, link;
	u16 port;
	u8 udp, succeeded;
};

// allowance is the state of one cgroup's rate limit: its attempts and successes in the current second.
struct allowance {
	u32 second, used[2];
};

struct {
	NUMBER(type, MAP_RINGBUF);
	NUMBER(max_entries, 128 << 10);
} events SECTION(".maps");

// The last attempt of each socket that has not succeeded.
struct {
	NUMBER(type, MAP_LRU_HASH);
	NUMBER(max_entries, 4096);
	u64 *key;
	struct event *value;
} pending SECTION(".maps");

struct {
	NUMBER(type, MAP_LRU_HASH);
	NUMBER(max_entries, 1024);
	u64 *key;
	struct allowance *value;
} allowances SECTION(".maps");

// The number of attempts that were not reported.
struct {
	NUMBER(type, MAP_ARRAY);
	NUMBER(max_entries, 1);
	u32 *key;
	u64 *value;
} dropped SECTION(".maps");

volatile const u64 netns_cookie = 0;

// Each cgroup has its own rate limit, so that a flood of binds in one hides none in another. The count
// may be a little off when CPUs race, which does no harm.
INLINE int allowed(struct event *event, int succeeded)
{
	u32 second = event->time >> 30;
	struct allowance *allowance = map_lookup_elem(&allowances, &event->cgroup);
	if (allowance && allowance->second == second)
		return allowance->used[succeeded]++ < EVENTS_A_SECOND;
	struct allowance fresh = {second};
	map_update_elem(&allowances, &event->cgroup, &fresh, 0);
	return 1;
}

INLINE void attempt(struct bpf_sock_addr *context, struct event *event)
{
	u32 protocol = context->protocol;
	if (get_netns_cookie(context) != netns_cookie)
		return;
	if (protocol != IPPROTO_TCP && protocol != IPPROTO_MPTCP && protocol != IPPROTO_UDP)
		return;
	event->socket = get_socket_cookie(context);
	event->port = __builtin_bswap16(context->user_port);
	if (event->port == 0) {
		map_delete_elem(&pending, &event->socket);
		return;
	}
	event->time = ktime_get_ns();
	event->udp = protocol == IPPROTO_UDP;
	event->link = context->sk->bound_dev_if;
	event->pid = get_current_pid_tgid() >> 32;
	event->uid = get_current_uid_gid();
	get_current_comm(event->comm, sizeof event->comm);
	event->cgroup = get_current_cgroup_id();
#pragma unroll
	for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
		u64 ancestor = get_current_ancestor_cgroup_id(level);
		if (ancestor == event->cgroup)
			break;
		event->parent_cgroup = ancestor;
	}
	map_update_elem(&pending, &event->socket, event, 0);
	if (allowed(event, 0) && ringbuf_output(&events, event, sizeof *event, 0) == 0)
		return;
	u32 only = 0;
	u64 *count = map_lookup_elem(&dropped, &only);
	if (count)
		__sync_fetch_and_add(count, 1);
}

INLINE void success(struct bpf_sock *context)
{
	u64 socket = get_socket_cookie(context);
	struct event *attempted = map_lookup_elem(&pending, &socket);
	if (!attempted)
		return;
	struct event event = *attempted;
	map_delete_elem(&pending, &socket);
	event.succeeded = 1;
	if (allowed(&event, 1))
		ringbuf_output(&events, &event, sizeof event, 0);
}

SECTION("cgroup/bind4") int bind4(struct bpf_sock_addr *context)
{
	struct event event = {.addr = {0, 0, __builtin_bswap32(0xffff), context->user_ip4}};
	attempt(context, &event);
	return ALLOW;
}

SECTION("cgroup/bind6") int bind6(struct bpf_sock_addr *context)
{
	struct event event = {.addr = {context->user_ip6[0], context->user_ip6[1], context->user_ip6[2], context->user_ip6[3]}};
	attempt(context, &event);
	return ALLOW;
}

SECTION("cgroup/post_bind4") int post_bind4(struct bpf_sock *context)
{
	success(context);
	return ALLOW;
}

SECTION("cgroup/post_bind6") int post_bind6(struct bpf_sock *context)
{
	success(context);
	return ALLOW;
}

char licence_text[] SECTION("license") = "Apache-2.0";
