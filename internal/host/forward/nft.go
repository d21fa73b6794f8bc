//go:build linux

package forward

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/host/wire"
	"github.com/portdrift/portdrift/internal/model/port"
)

// nftBackend reads nf_tables, which also holds the rules of iptables-nft.
type nftBackend struct {
	lastRead
	module *module
	// conn is nil until the kernel is known to have nf_tables.
	conn          *wire.Conn
	getGeneration []byte
	generation    uint32
	budget        pace.Budget

	// leaves caches the names of the iptables chains that hold forwards, so that a chain is still found after
	// the jump to it is deleted. A chain that never had a jump shows only in a list of all chains. That list
	// grows with the cluster's Services, so it has its own CPU budget.
	leaves     map[family]map[string]bool
	listBudget pace.Budget
	needsList  bool

	proxy nftProxy
}

func newNFTBackend() *nftBackend {
	return &nftBackend{
		module:        &module{name: "nf_tables", symbol: "nft_do_chain"},
		getGeneration: nftRequest(unix.NFT_MSG_GETGEN, 0, unix.NFPROTO_UNSPEC),
		budget:        pace.Budget{Burst: 200 * time.Millisecond, OneIn: 500, MaxWait: time.Second},
		leaves:        map[family]map[string]bool{ipv4: {}, ipv6: {}},
		listBudget:    pace.Budget{Burst: 20 * time.Millisecond, OneIn: 2000, MaxWait: 10 * time.Minute},
		proxy:         nftProxy{budget: nftProxyBudget},
	}
}

func (b *nftBackend) close() {
	if b.conn != nil {
		b.conn.Close()
	}
}

func (b *nftBackend) proxies() []port.Proxy { return b.proxy.found }

const nftName = "nftables"

func (b *nftBackend) refresh() bool {
	if b.conn == nil {
		if !b.module.present() {
			return false
		}
		var err error
		if b.conn, err = wire.Dial(unix.NETLINK_NETFILTER, 0); err != nil {
			return b.set(nftName, nil, err)
		}
	}
	generation, err := b.currentGeneration()
	if err != nil {
		return b.set(nftName, nil, err)
	}
	reread := b.refreshForwards(generation)
	return b.refreshProxy(generation) || reread
}

func (b *nftBackend) refreshForwards(generation uint32) bool {
	start := time.Now()
	mayList := b.listBudget.Wait(start) <= 0
	unchanged := generation == b.generation && b.err == nil && (!b.needsList || !mayList)
	if unchanged || b.budget.Wait(start) > 0 {
		return false
	}
	b.needsList = !mayList
	if mayList {
		err := b.listLeaves()
		b.listBudget.Spend(start, time.Now())
		if err != nil {
			return b.set(nftName, nil, err)
		}
		start = time.Now()
	}
	tables, err := b.readConsistent(generation)
	b.budget.Spend(start, time.Now())
	return b.set(nftName, tables, err)
}

// readConsistent reads until no transaction has come in between, or else two reads agree.
func (b *nftBackend) readConsistent(generation uint32) (tables []tableForwards, err error) {
	for attempt := range 4 {
		earlier := tables
		b.generation = generation
		var readErr error
		tables, readErr = b.read()
		if generation, err = b.currentGeneration(); err != nil {
			return nil, err
		}
		if generation == b.generation || attempt > 0 && reflect.DeepEqual(tables, earlier) {
			return tables, readErr
		}
	}
	return nil, errors.New("the rules keep changing while they are read")
}

func (b *nftBackend) read() (tables []tableForwards, err error) {
	conn, err := nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(conn *netlink.Conn) error {
		return conn.SetDeadline(time.Now().Add(10 * time.Second))
	}))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.CloseLasting() }()
	all, err := conn.ListTables()
	if err != nil {
		return nil, err
	}
	// Of two hooks with one priority the kernel calls the newer first.
	for _, t := range slices.Backward(all) {
		f := family(t.Family)
		l, known := nftLayouts[t.Name]
		if !known || f != ipv4 && f != ipv6 {
			continue
		}
		priority, hooked, err := b.hookOf(f, t.Name, l.hook)
		if err != nil {
			return tables, err
		}
		var leaves map[string]bool
		if t.Name == iptablesTable {
			leaves = b.leaves[f]
		}
		forwards, err := walk(nftTable{conn, t, leaves}, l, f, hooked && !isDormant(t), slices.Sorted(maps.Keys(leaves)))
		tables = append(tables, tableForwards{priority, forwards})
		if err != nil {
			return tables, err
		}
	}
	return tables, nil
}

// isDormant swaps the flags to big-endian first, because the library decodes them in the machine's byte order.
func isDormant(t *nftables.Table) bool {
	return binary.BigEndian.Uint32(binary.NativeEndian.AppendUint32(nil, t.Flags))&unix.NFT_TABLE_F_DORMANT != 0
}

// nfgenmsgSize is the size of the header that leads each nfnetlink message.
const nfgenmsgSize = 4

func nftRequest(kind, flags uint16, f family, attributes ...*nl.RtAttr) []byte {
	payload := []byte{byte(f), unix.NFNETLINK_V0, 0, 0}
	for _, attribute := range attributes {
		payload = append(payload, attribute.Serialize()...)
	}
	return wire.Request(unix.NFNL_SUBSYS_NFTABLES<<8|kind, flags, payload)
}

func chainRequest(f family, table, chain string) []byte {
	return nftRequest(unix.NFT_MSG_GETCHAIN, 0, f,
		nl.NewRtAttr(unix.NFTA_CHAIN_TABLE, nl.ZeroTerminated(table)),
		nl.NewRtAttr(unix.NFTA_CHAIN_NAME, nl.ZeroTerminated(chain)))
}

func attribute(attributes []byte, wanted uint16) []byte {
	for kind, value := range wire.Attributes(attributes) {
		if kind == wanted {
			return value
		}
	}
	return nil
}

func attributesOf(reply []byte) []byte { return reply[min(nfgenmsgSize, len(reply)):] }

func (b *nftBackend) currentGeneration() (generation uint32, err error) {
	err = b.conn.Exchange(b.getGeneration, func(reply []byte) {
		if id := attribute(attributesOf(reply), unix.NFTA_GEN_ID); len(id) == 4 {
			generation = binary.BigEndian.Uint32(id)
		}
	})
	return generation, err
}

// hookOf reports whether a chain is on the prerouting hook. It uses raw netlink, because the library cannot
// tell a missing chain from a failure.
func (b *nftBackend) hookOf(f family, table, chain string) (priority int32, hooked bool, err error) {
	err = b.conn.Exchange(chainRequest(f, table, chain), func(reply []byte) {
		hook := attribute(attributesOf(reply), unix.NFTA_CHAIN_HOOK)
		number, rank := attribute(hook, unix.NFTA_HOOK_HOOKNUM), attribute(hook, unix.NFTA_HOOK_PRIORITY)
		if len(number) == 4 && len(rank) == 4 {
			priority = int32(binary.BigEndian.Uint32(rank))
			hooked = binary.BigEndian.Uint32(number) == unix.NF_INET_PRE_ROUTING
		}
	})
	if errors.Is(err, unix.ENOENT) {
		return 0, false, nil
	}
	return priority, hooked, err
}

// listLeaves uses raw netlink, because the library would keep all of kube-proxy's chains in memory at once.
func (b *nftBackend) listLeaves() error {
	return b.conn.Exchange(nftRequest(unix.NFT_MSG_GETCHAIN, unix.NLM_F_DUMP, unix.NFPROTO_UNSPEC), func(reply []byte) {
		if name := attribute(attributesOf(reply), unix.NFTA_CHAIN_NAME); isLeaf(name) && b.leaves[family(reply[0])] != nil {
			b.leaves[family(reply[0])][string(bytes.TrimRight(name, "\x00"))] = true
		}
	})
}

type nftTable struct {
	conn  *nftables.Conn
	table *nftables.Table
	// leaves is kept up to date with the chains that are read. It is nil outside iptables.
	leaves map[string]bool
}

func (t nftTable) chain(name string) ([]rule, error) {
	found, err := t.conn.GetRules(t.table, &nftables.Chain{Name: name})
	rules := make([]rule, len(found))
	for i, r := range found {
		rules[i] = decodeNFTRule(family(t.table.Family), r.Exprs, r.UserData)
	}
	if len(rules) > 0 && t.leaves != nil && isLeaf([]byte(name)) {
		t.leaves[name] = true
	} else if err == nil {
		delete(t.leaves, name)
	}
	return rules, err
}

func (t nftTable) elements(name string) ([]rule, error) {
	elements, err := t.conn.GetSetElements(&nftables.Set{Table: t.table, Name: name})
	// A map is a hash table, whose order changes as it grows.
	slices.SortFunc(elements, func(a, b nftables.SetElement) int { return bytes.Compare(a.Key, b.Key) })
	var rules []rule
	for _, element := range elements {
		if r, ok := decodeElement(family(t.table.Family), element.Key, element.Val); ok {
			rules = append(rules, r)
		}
	}
	return rules, err
}
