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
)

// nftStore reads nf_tables, which also holds the rules of iptables-nft.
type nftStore struct {
	outcome
	module *module
	// conn is nil until the kernel is known to have nf_tables.
	conn          *wire.Conn
	getGeneration []byte
	generation    uint32
	budget        pace.Budget

	// leaves is the iptables chains that hold forwards, kept so that one is still found once the
	// jump to it is gone. Only a list of all chains shows those that never had a jump, and that
	// grows with the cluster's Services, so it has a budget of its own.
	leaves     map[family]map[string]bool
	listBudget pace.Budget
	listOwed   bool
}

func newNFTStore() *nftStore {
	return &nftStore{
		module:        &module{name: "nf_tables", symbol: "nft_do_chain"},
		getGeneration: nftRequest(unix.NFT_MSG_GETGEN, 0, unix.NFPROTO_UNSPEC),
		budget:        pace.Budget{Burst: 200 * time.Millisecond, OneIn: 500, MaxWait: time.Second},
		leaves:        map[family]map[string]bool{ipv4: {}, ipv6: {}},
		listBudget:    pace.Budget{Burst: 20 * time.Millisecond, OneIn: 2000, MaxWait: 10 * time.Minute},
	}
}

func (s *nftStore) close() {
	if s.conn != nil {
		s.conn.Close()
	}
}

func (s *nftStore) refresh() bool {
	const what = "nftables"
	if s.conn == nil {
		if !s.module.present() {
			return false
		}
		var err error
		if s.conn, err = wire.Dial(unix.NETLINK_NETFILTER, 0); err != nil {
			return s.set(what, nil, err)
		}
	}
	generation, err := s.currentGeneration()
	if err != nil {
		return s.set(what, nil, err)
	}
	start := time.Now()
	mayList := s.listBudget.Wait(start) <= 0
	unchanged := generation == s.generation && s.err == nil && (!s.listOwed || !mayList)
	if unchanged || s.budget.Wait(start) > 0 {
		return false
	}
	if s.listOwed = !mayList; mayList {
		err = s.listLeaves()
		s.listBudget.Spend(start, time.Now())
		if err != nil {
			return s.set(what, nil, err)
		}
		start = time.Now()
	}
	tables, err := s.readSteadily(generation)
	s.budget.Spend(start, time.Now())
	return s.set(what, tables, err)
}

// readSteadily reads until no transaction has come in between, or else two reads agree.
func (s *nftStore) readSteadily(generation uint32) (tables []hooked, err error) {
	for attempt := range 4 {
		earlier := tables
		s.generation = generation
		var readErr error
		tables, readErr = s.read()
		if generation, err = s.currentGeneration(); err != nil {
			return nil, err
		}
		if generation == s.generation || attempt > 0 && reflect.DeepEqual(tables, earlier) {
			return tables, readErr
		}
	}
	return nil, errors.New("the rules keep changing while they are read")
}

func (s *nftStore) read() (tables []hooked, err error) {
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
		priority, live, err := s.hookOf(f, t.Name, l.hook)
		if err != nil {
			return tables, err
		}
		var leaves map[string]bool
		if t.Name == iptablesTable {
			leaves = s.leaves[f]
		}
		forwards, err := walk(nftTable{conn, t, leaves}, l, f, live && !isDormant(t), slices.Sorted(maps.Keys(leaves)))
		if tables = append(tables, hooked{priority, forwards}); err != nil {
			return tables, err
		}
	}
	return tables, nil
}

// isDormant undoes the library's reading of the flags in the machine's byte order.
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

func attribute(attributes []byte, wanted uint16) []byte {
	for kind, value := range wire.Attributes(attributes) {
		if kind == wanted {
			return value
		}
	}
	return nil
}

func attributesOf(reply []byte) []byte { return reply[min(nfgenmsgSize, len(reply)):] }

func (s *nftStore) currentGeneration() (generation uint32, err error) {
	err = s.conn.Exchange(s.getGeneration, func(reply []byte) {
		if id := attribute(attributesOf(reply), unix.NFTA_GEN_ID); len(id) == 4 {
			generation = binary.BigEndian.Uint32(id)
		}
	})
	return generation, err
}

// hookOf reports whether prerouting calls a chain. The library cannot tell a missing chain from a failure.
func (s *nftStore) hookOf(f family, table, chain string) (priority int32, live bool, err error) {
	request := nftRequest(unix.NFT_MSG_GETCHAIN, 0, f,
		nl.NewRtAttr(unix.NFTA_CHAIN_TABLE, nl.ZeroTerminated(table)), nl.NewRtAttr(unix.NFTA_CHAIN_NAME, nl.ZeroTerminated(chain)))
	err = s.conn.Exchange(request, func(reply []byte) {
		hook := attribute(attributesOf(reply), unix.NFTA_CHAIN_HOOK)
		if number, rank := attribute(hook, unix.NFTA_HOOK_HOOKNUM), attribute(hook, unix.NFTA_HOOK_PRIORITY); len(number) == 4 && len(rank) == 4 {
			priority, live = int32(binary.BigEndian.Uint32(rank)), binary.BigEndian.Uint32(number) == unix.NF_INET_PRE_ROUTING
		}
	})
	if errors.Is(err, unix.ENOENT) {
		return 0, false, nil
	}
	return priority, live, err
}

// listLeaves does without the library, which would keep all of kube-proxy's chains in memory at once.
func (s *nftStore) listLeaves() error {
	return s.conn.Exchange(nftRequest(unix.NFT_MSG_GETCHAIN, unix.NLM_F_DUMP, unix.NFPROTO_UNSPEC), func(reply []byte) {
		if name := attribute(attributesOf(reply), unix.NFTA_CHAIN_NAME); isLeaf(name) && s.leaves[family(reply[0])] != nil {
			s.leaves[family(reply[0])][string(bytes.TrimRight(name, "\x00"))] = true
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
