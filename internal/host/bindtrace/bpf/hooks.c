// SPDX-License-Identifier: Apache-2.0
//
// Reports each bind() to a chosen port in one network namespace. The bind hooks run on every attempt
// and the post_bind hooks only on success, so an attempt that stays in `pending` has failed.
//
// A cgroup that binds very often is busy. It sends no events, and so costs the agent nothing and crowds out no
// other cgroup. Its failed attempts stay in `unreported`, which the agent collects once a second.
//
// A bind in any other network namespace sends no event, and touches no hash map. It is written to its cgroup's
// log, which the agent reads once a second.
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
	u32 bound_dev_if, family, type, protocol, mark, priority, src_ip4, src_ip6[4], src_port;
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
enum { MAX_CGROUP_DEPTH = 16, ATTEMPTS_A_SECOND = 32 };
// A bind to port 0 is reported only as one of the first few within so many nanoseconds of a reported attempt.
enum { MAX_FALLBACKS = 8, FALLBACK_WINDOW = 3000000000 };
// A cgroup's log is one of the WAYS in the set that its id chooses. podlog.go mirrors these.
enum { SET_BITS = 7, WAYS = 4, LOG_SIZE = 16, MAX_LOGGED_FALLBACKS = 4 };
enum { ATTEMPTED, SUCCEEDED, GOT_ANY_PORT };

// event.go mirrors this.
struct event {
	u64 time, socket, cgroup, parent_cgroup;
	u32 addr[4]; // IPv4 is v4-mapped
	char comm[16];
	u32 pid, uid, link;
	u16 port;
	u8 udp, stage;
};

// allowance is the state of one cgroup's rate limit.
struct allowance {
	u64 last_reported;
	u32 second, attempts, was_busy, fallbacks, late_successes;
};

// record is what one process has bound of one protocol. event.go mirrors it.
struct record {
	u64 last_unreported;
	u32 count;
	u16 lowest, highest;
};

// log_head says whose a log is, and when it was last written. podlog.go mirrors it, and the log.
struct log_head {
	u64 cgroup, time;
};

struct log_index {
	struct log_head sets[1 << SET_BITS][WAYS];
};

// log has two rings. An attempt that succeeds moves from the first to the second, and gives its place back.
struct log {
	u64 parent_cgroup;
	u16 attempts, successes;
	u32 fallbacks;
	// The socket of each attempt that has not succeeded.
	u64 unbound[LOG_SIZE];
	struct event attempted[LOG_SIZE], succeeded[LOG_SIZE];
};

struct {
	NUMBER(type, MAP_RINGBUF);
	NUMBER(max_entries, 128 << 10);
} events SECTION(".maps");

// The last attempt of each socket that has not succeeded, if it was reported.
struct {
	NUMBER(type, MAP_LRU_HASH);
	NUMBER(max_entries, 4096);
	u64 *key;
	struct event *value;
} pending SECTION(".maps");

// The same, if it was not.
struct {
	NUMBER(type, MAP_LRU_HASH);
	NUMBER(max_entries, 4096);
	u64 *key;
	struct event *value;
} unreported SECTION(".maps");

// The key is twice a process's pid, plus 1 for UDP.
struct {
	NUMBER(type, MAP_LRU_HASH);
	NUMBER(max_entries, 1024);
	u64 *key;
	struct record *value;
} records SECTION(".maps");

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
} unreported_count SECTION(".maps");

struct {
	NUMBER(type, MAP_ARRAY);
	NUMBER(max_entries, 1);
	u32 *key;
	struct log_index *value;
} log_index SECTION(".maps");

struct {
	NUMBER(type, MAP_ARRAY);
	NUMBER(max_entries, WAYS << SET_BITS);
	u32 *key;
	struct log *value;
} logs SECTION(".maps");

volatile const u64 netns_cookie = 0;

INLINE u64 parent_of(u64 cgroup)
{
	u64 parent = 0;
#pragma unroll
	for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
		u64 ancestor = get_current_ancestor_cgroup_id(level);
		if (ancestor == cgroup)
			break;
		parent = ancestor;
	}
	return parent;
}

INLINE void describe_caller(struct bpf_sock_addr *context, struct event *event)
{
	event->udp = context->protocol == IPPROTO_UDP;
	event->link = context->sk->bound_dev_if;
	event->pid = get_current_pid_tgid() >> 32;
	event->uid = get_current_uid_gid();
	get_current_comm(event->comm, sizeof event->comm);
}

// log_of finds a cgroup's log. With take, a cgroup that has none gets the one in its set that has rested longest.
// What that still holds has the id of its earlier cgroup.
INLINE struct log *log_of(u64 cgroup, int take, struct log_head **head)
{
	u32 only = 0, set = cgroup * 0x9e3779b97f4a7c15 >> (64 - SET_BITS), key = 0;
	struct log_index *index = map_lookup_elem(&log_index, &only);
	if (!index)
		return 0;
	struct log_head *heads = index->sets[set];
	u64 oldest = -1;
	int found = 0;
#pragma unroll
	for (u32 way = 0; way < WAYS; way++) {
		found = heads[way].cgroup == cgroup;
		if (found || heads[way].time < oldest) {
			oldest = heads[way].time;
			key = set * WAYS + way;
		}
		if (found)
			break;
	}
	if (!found && !take)
		return 0;
	struct log *log = map_lookup_elem(&logs, &key);
	if (!log)
		return 0;
	*head = &heads[*(volatile u32 *)&key % WAYS];
	if (!found) {
		(*head)->cgroup = cgroup;
		log->attempts = log->successes = 0;
		log->parent_cgroup = parent_of(cgroup);
	}
	return log;
}

// Threads that race may take the same place, which loses an attempt and invents none.
INLINE void log_attempt(struct bpf_sock_addr *context, struct event *event)
{
	struct log_head *head;
	event->cgroup = get_current_cgroup_id();
	struct log *log = log_of(event->cgroup, event->port != 0, &head);
	if (!log)
		return;
	event->time = ktime_get_ns();
	if (event->port != 0) {
		log->fallbacks = 0;
	} else {
		u32 last = (log->attempts - 1u) % LOG_SIZE;
		if (!log->unbound[last] || event->time - log->attempted[last].time >= FALLBACK_WINDOW ||
		    log->fallbacks++ >= MAX_LOGGED_FALLBACKS)
			return;
	}
	event->socket = get_socket_cookie(context);
	event->parent_cgroup = log->parent_cgroup;
	describe_caller(context, event);
	u32 place = log->attempts++ % LOG_SIZE;
	log->attempted[place] = *event;
	log->unbound[place] = event->socket;
	head->time = event->time;
}

INLINE void log_success(struct bpf_sock *context)
{
	struct log_head *head;
	struct log *log = log_of(get_current_cgroup_id(), 0, &head);
	if (!log)
		return;
	u64 socket = get_socket_cookie(context);
	u32 attempts = log->attempts, age;
#pragma unroll
	for (age = 1; age <= LOG_SIZE; age++)
		if (log->unbound[(attempts - age) % LOG_SIZE] == socket)
			break;
	if (age > LOG_SIZE)
		return;
	u32 place = (attempts - age) % LOG_SIZE;
	struct event *event = &log->succeeded[log->successes++ % LOG_SIZE];
	*event = log->attempted[place];
	log->unbound[place] = 0;
	if (age == 1)
		log->attempts = attempts - 1;
	event->stage = event->port == context->src_port ? SUCCEEDED : GOT_ANY_PORT;
	event->port = context->src_port;
	head->time = event->time = ktime_get_ns();
}

// The counts may be a little off when CPUs race, which does no harm.
INLINE int may_report(struct event *event)
{
	u32 second = event->time >> 30;
	struct allowance *allowance = map_lookup_elem(&allowances, &event->cgroup);
	if (!allowance) {
		struct allowance fresh = {event->time, second, 1};
		map_update_elem(&allowances, &event->cgroup, &fresh, 0);
		return 1;
	}
	if (allowance->second != second) {
		allowance->was_busy = allowance->second + 1 == second && allowance->attempts > ATTEMPTS_A_SECOND;
		allowance->second = second;
		allowance->attempts = 0;
	}
	if (++allowance->attempts > ATTEMPTS_A_SECOND || allowance->was_busy)
		return 0;
	allowance->last_reported = event->time;
	allowance->fallbacks = allowance->late_successes = 0;
	return 1;
}

INLINE int may_be_fallback(struct event *event)
{
	struct allowance *allowance = map_lookup_elem(&allowances, &event->cgroup);
	return allowance && event->time - allowance->last_reported < FALLBACK_WINDOW && allowance->fallbacks++ < MAX_FALLBACKS;
}

// A search for a free port may outrun the rate limit. The success that ends it is reported all the same.
INLINE int may_end_search(struct event *event)
{
	struct allowance *allowance = map_lookup_elem(&allowances, &event->cgroup);
	return allowance && allowance->late_successes++ == 0;
}

INLINE void attempt(struct bpf_sock_addr *context, struct event *event)
{
	u32 protocol = context->protocol;
	if (protocol != IPPROTO_TCP && protocol != IPPROTO_MPTCP && protocol != IPPROTO_UDP)
		return;
	event->port = __builtin_bswap16(context->user_port);
	if (get_netns_cookie(context) != netns_cookie) {
		log_attempt(context, event);
		return;
	}
	event->socket = get_socket_cookie(context);
	event->time = ktime_get_ns();
	event->cgroup = get_current_cgroup_id();
	map_delete_elem(&pending, &event->socket);
	map_delete_elem(&unreported, &event->socket);
	if (event->port == 0 && !may_be_fallback(event))
		return;
	describe_caller(context, event);
	event->parent_cgroup = parent_of(event->cgroup);
	if (event->port == 0 || may_report(event)) {
		map_update_elem(&pending, &event->socket, event, 0);
		if (event->port == 0 || ringbuf_output(&events, event, sizeof *event, 0) == 0)
			return;
		map_delete_elem(&pending, &event->socket);
	}
	map_update_elem(&unreported, &event->socket, event, 0);
	u32 only = 0;
	u64 *count = map_lookup_elem(&unreported_count, &only);
	if (count)
		__sync_fetch_and_add(count, 1);
}

INLINE void add_to_record(struct event *event, int reported)
{
	u64 process = (u64)event->pid * 2 + event->udp;
	struct record first = {reported ? 0 : event->time, 1, event->port, event->port};
	struct record *record = map_lookup_elem(&records, &process);
	if (!record) {
		map_update_elem(&records, &process, &first, 0);
		return;
	}
	record->count++;
	if (!reported)
		record->last_unreported = event->time;
	if (event->port < record->lowest)
		record->lowest = event->port;
	if (event->port > record->highest)
		record->highest = event->port;
}

INLINE void success(struct bpf_sock *context)
{
	if (get_netns_cookie(context) != netns_cookie) {
		log_success(context);
		return;
	}
	u64 socket = get_socket_cookie(context);
	struct event *attempted = map_lookup_elem(&pending, &socket);
	int reported = attempted != 0;
	if (!attempted)
		attempted = map_lookup_elem(&unreported, &socket);
	if (!attempted)
		return;
	struct event event = *attempted;
	event.stage = SUCCEEDED;
	if (event.port == 0) {
		event.stage = GOT_ANY_PORT;
		event.port = context->src_port;
	}
	if (reported) {
		map_delete_elem(&pending, &socket);
		reported = ringbuf_output(&events, &event, sizeof event, 0) == 0;
	} else {
		map_delete_elem(&unreported, &socket);
		if (may_end_search(&event))
			ringbuf_output(&events, &event, sizeof event, 0);
	}
	if (event.stage == SUCCEEDED)
		add_to_record(&event, reported);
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
