//go:build linux

package netfilter

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/module"
	"github.com/portdrift/portdrift/internal/host/wire"
)

var nftModule = &module.Module{Name: "nf_tables", Symbol: "nft_do_chain"}

// From linux/netfilter/nf_tables.h, where x/sys lacks them.
const (
	tableHandle = 4
	hookDevices = 4
)

// NFT reads nf_tables, which also holds the rules of iptables-nft. It is not safe for concurrent use.
type NFT struct {
	ctx context.Context
	// conn is nil until it is needed, and after a dump was cut short.
	conn          *wire.Conn
	getGeneration []byte
}

// NewNFT returns a reader whose dumps end with the context.
func NewNFT(ctx context.Context) *NFT {
	return &NFT{ctx: ctx, getGeneration: nftRequest(unix.NFT_MSG_GETGEN, 0, unix.NFPROTO_UNSPEC)}
}

// Present reports whether the kernel has nf_tables. No other method may be called otherwise, as it would load the module.
func (n *NFT) Present() bool { return n.conn != nil || nftModule.Present() }

// Close releases the socket.
func (n *NFT) Close() {
	if n.conn != nil {
		n.conn.Close()
		n.conn = nil
	}
}

// attributes are those of one netlink message, or of an attribute that nests others.
type attributes []byte

func (a attributes) get(kind uint16) attributes { return wire.Find(a, kind) }

func (a attributes) has(kind uint16) bool { return a.get(kind) != nil }

// number reads one of any size. A missing one is 0.
func (a attributes) number(kind uint16) uint32 { return uint32(numberOf(a.get(kind)).low) }

func (a attributes) text(kind uint16) []byte { return cString(a.get(kind)) }

func cString(raw []byte) []byte {
	text, _, _ := bytes.Cut(raw, []byte{0})
	return text
}

// nfgenmsgSize is the size of the header that leads each nfnetlink message.
const nfgenmsgSize = 4

func request(subsystem, kind, flags uint16, family uint8, attributes ...*nl.RtAttr) []byte {
	payload := []byte{family, unix.NFNETLINK_V0, 0, 0}
	for _, attribute := range attributes {
		payload = append(payload, attribute.Serialize()...)
	}
	return wire.Request(subsystem<<8|kind, flags, payload)
}

// nftRequest takes the names of a table and of something in it. For rules, sets and elements they have the same numbers.
func nftRequest(kind, flags uint16, family uint8, names ...string) []byte {
	var list []*nl.RtAttr
	for i, name := range names {
		if i == 1 && kind == unix.NFT_MSG_GETCHAIN {
			i = unix.NFTA_CHAIN_NAME - 1
		}
		list = append(list, nl.NewRtAttr(i+1, nl.ZeroTerminated(name)))
	}
	return request(unix.NFNL_SUBSYS_NFTABLES, kind, flags, family, list...)
}

// exchange passes on each reply's family and attributes, until visit returns false.
func (n *NFT) exchange(request []byte, visit func(family uint8, reply attributes) bool) (err error) {
	if n.conn == nil {
		if n.conn, err = wire.Dial(unix.NETLINK_NETFILTER, 0); err != nil {
			return err
		}
	}
	wanted := true
	err = n.conn.ExchangeWhile(request, func(reply []byte) bool {
		wanted = n.ctx.Err() == nil && (len(reply) < nfgenmsgSize || visit(reply[0], reply[nfgenmsgSize:]))
		return wanted
	})
	if !wanted {
		n.Close()
		return context.Cause(n.ctx)
	}
	return err
}

// Generation changes with each transaction.
func (n *NFT) Generation() (generation uint32, err error) {
	err = n.exchange(n.getGeneration, func(_ uint8, reply attributes) bool {
		generation = reply.number(unix.NFTA_GEN_ID)
		return true
	})
	return generation, err
}

// TableID names a table of nf_tables.
type TableID struct {
	family uint8
	Name   string
}

// TableInfo is a table that packets can meet.
type TableInfo struct {
	TableID
	// Handle is new when the table is, and Parts counts its chains and sets.
	Handle  uint64
	Parts   uint32
	Dormant bool
}

// Tables lists them, oldest first.
func (n *NFT) Tables() (tables []TableInfo, err error) {
	err = n.exchange(nftRequest(unix.NFT_MSG_GETTABLE, unix.NLM_F_DUMP, unix.NFPROTO_UNSPEC), func(family uint8, reply attributes) bool {
		if nftFamilyNames[family] != "" {
			tables = append(tables, TableInfo{
				TableID: TableID{family, string(reply.text(unix.NFTA_TABLE_NAME))},
				Handle:  numberOf(reply.get(tableHandle)).low, Parts: reply.number(unix.NFTA_TABLE_USE),
				Dormant: reply.number(unix.NFTA_TABLE_FLAGS)&unix.NFT_TABLE_F_DORMANT != 0,
			})
		}
		return true
	})
	return tables, err
}

// OwnTable names a table that has only one family's rules.
func OwnTable(f Family, name string) TableID { return TableID{uint8(f), name} }

// Serves reports whether the family's packets meet the table.
func (id TableID) Serves(f Family) bool {
	return id.family == uint8(f) || id.family == unix.NFPROTO_INET || id.family == unix.NFPROTO_NETDEV
}

// Table returns a table of which nothing has been read, not even its hooks.
func (n *NFT) Table(id TableID, f Family) *Table {
	return newTable(f, id.Name, id.family, nftTable{n, id, f})
}

// Chains passes on each chain that is a hook's, and the names of those others that are wanted. The kernel lists only
// all chains at once, and kube-proxy has several for each Service.
func (n *NFT) Chains(wanted func(name []byte) bool, visit func(id TableID, name string, hook *Hook)) error {
	return n.exchange(nftRequest(unix.NFT_MSG_GETCHAIN, unix.NLM_F_DUMP, unix.NFPROTO_UNSPEC), func(family uint8, reply attributes) bool {
		if hook, name := decodeHook(family, reply), reply.text(unix.NFTA_CHAIN_NAME); hook != nil || wanted(name) {
			visit(TableID{family, string(reply.text(unix.NFTA_CHAIN_TABLE))}, string(name), hook)
		}
		return true
	})
}

// Chain looks one up. The hook is nil for a chain that is missing, or that the kernel does not call. Uses counts the
// rules in it and the jumps to it.
func (n *NFT) Chain(id TableID, name string) (hook *Hook, uses uint32, err error) {
	err = n.exchange(nftRequest(unix.NFT_MSG_GETCHAIN, 0, id.family, id.Name, name), func(family uint8, reply attributes) bool {
		hook, uses = decodeHook(family, reply), reply.number(unix.NFTA_CHAIN_USE)
		return true
	})
	if errors.Is(err, unix.ENOENT) {
		err = nil
	}
	return hook, uses, err
}

func decodeHook(family uint8, chain attributes) *Hook {
	hook := chain.get(unix.NFTA_CHAIN_HOOK)
	if hook == nil {
		return nil
	}
	h := &Hook{
		Chain: string(chain.text(unix.NFTA_CHAIN_NAME)), Priority: int32(hook.number(unix.NFTA_HOOK_PRIORITY)),
		number: hook.number(unix.NFTA_HOOK_HOOKNUM), nat: string(chain.text(unix.NFTA_CHAIN_TYPE)) == "nat",
		drops:   chain.has(unix.NFTA_CHAIN_POLICY) && chain.number(unix.NFTA_CHAIN_POLICY) == 0,
		devices: []string{string(hook.text(unix.NFTA_HOOK_DEV))},
	}
	if family == unix.NFPROTO_NETDEV {
		// Ingress is that family's first hook, and egress then falls past all that are followed.
		h.number += ingress
	}
	for _, device := range wire.Attributes(hook.get(hookDevices)) {
		h.devices = append(h.devices, string(cString(device)))
	}
	return h
}

// Addrs lists the addresses in a set. A missing set gives ENOENT.
func (n *NFT) Addrs(id TableID, name string) (addrs []netip.Addr, err error) {
	s, err := nftTable{NFT: n, id: id}.set(name)
	if err != nil {
		return nil, err
	}
	for _, e := range s.elements {
		if addr, ok := netip.AddrFromSlice(e.low); ok {
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

type nftTable struct {
	*NFT
	id     TableID
	family Family
}

func (t nftTable) rules(chain string, jumpsTo []string, visit func(*rule) bool) error {
	return t.exchange(nftRequest(unix.NFT_MSG_GETRULE, unix.NLM_F_DUMP, t.id.family, t.id.Name, chain), func(_ uint8, reply attributes) bool {
		mayJump := func(target string) bool { return bytes.Contains(reply, []byte(target)) }
		if len(jumpsTo) > 0 && !slices.ContainsFunc(jumpsTo, mayJump) {
			return true
		}
		return visit(decodeNFTRule(t.family, reply))
	})
}

func (t nftTable) set(name string) (*set, error) {
	var decoder setDecoder
	err := t.exchange(nftRequest(unix.NFT_MSG_GETSET, 0, t.id.family, t.id.Name, name), func(_ uint8, reply attributes) bool {
		decoder.keySize = int(reply.number(unix.NFTA_SET_KEY_LEN))
		decoder.intervals = reply.number(unix.NFTA_SET_FLAGS)&unix.NFT_SET_INTERVAL != 0
		return true
	})
	if err == nil {
		err = t.exchange(nftRequest(unix.NFT_MSG_GETSETELEM, unix.NLM_F_DUMP, t.id.family, t.id.Name, name),
			func(_ uint8, reply attributes) bool { return decoder.add(reply.get(unix.NFTA_SET_ELEM_LIST_ELEMENTS)) })
	}
	if err != nil {
		return nil, err
	}
	return decoder.finish()
}

func nativeUint16(data []byte, at int) uint16 { return binary.NativeEndian.Uint16(data[at:]) }
func nativeUint32(data []byte, at int) uint32 { return binary.NativeEndian.Uint32(data[at:]) }
