//go:build linux

package socket

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

// maxRows limits the rows read from one table. UDP's has its listeners among its connections, and the kernel may
// walk it from the start for each page.
const maxRows = 10_000

var errUnknownRow = errors.New("a table in /proc has a row in an unknown format")

// ProcessListeners visits one protocol's listeners in the network namespace of a process, given by its folder in
// /proc. It needs no privilege. The entries have only a key, an address and a state.
func ProcessListeners(ctx context.Context, process string, protocol port.Protocol, visit func(Entry)) error {
	return eachTable(process, protocol, false, func(table io.Reader) error { return readTable(ctx, table, protocol, visit) })
}

// ProcessOnPorts is like ProcessListeners for the sockets on some ports, in every state but TCP's Bound. The entries
// lack a stack, a link and a cgroup. With an error it has still visited the TCP listeners.
func ProcessOnPorts(ctx context.Context, process string, protocol port.Protocol, ranges port.Ranges, visit func(Entry)) error {
	return eachTable(process, protocol, true, func(table io.Reader) error {
		return eachRow(ctx, table, protocol, func(r row) bool {
			if ranges.Contains(r.port) {
				r.eachAddress(r.entry(protocol), visit)
			}
			return true
		})
	})
}

// eachTable reads a protocol's tables, unless they are empty. One that fails does not stop the others.
func eachTable(process string, protocol port.Protocol, withTimeWait bool, read func(io.Reader) error) (failure error) {
	tables := map[port.Protocol][]string{port.TCP: {"tcp", "tcp6"}, port.UDP: {"udp", "udp6"}, port.SCTP: {"sctp/eps"}}
	// Each read of a TCP table walks a hash table that all namespaces share, so an empty one takes milliseconds too.
	totals := readTotals(process)
	waiting := withTimeWait && protocol == port.TCP && !strings.Contains(totals, " tw 0 ")
	for i, name := range tables[protocol] {
		if !waiting && strings.Contains(totals, "\n"+strings.ToUpper(name)+": inuse 0 ") {
			continue
		}
		file, err := os.Open(process + "/net/" + name)
		if optional := i > 0 || protocol == port.SCTP; optional && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		var table io.Reader = file
		if protocol == port.TCP {
			table = &tcpTable{file: file}
		}
		failure = cmp.Or(failure, read(table))
		file.Close()
	}
	return failure
}

// readTotals gives the lines of sockstat and sockstat6, such as "TCP6: inuse 1", each led by a newline and ended by a
// space. A file that cannot be read adds none.
func readTotals(process string) string {
	ipv4, _ := os.ReadFile(process + "/net/sockstat")
	ipv6, _ := os.ReadFile(process + "/net/sockstat6")
	return strings.ReplaceAll(string(ipv4)+string(ipv6), "\n", " \n")
}

// tcpTable saves the last read of its file, which would repeat the kernel's walk only to find the end. A read that
// leaves room for a row in the kernel's one-page buffer is short only at the end.
type tcpTable struct {
	file  io.Reader
	ended bool
}

func (r *tcpTable) Read(buffer []byte) (int, error) {
	if r.ended {
		return 0, io.EOF
	}
	buffer = buffer[:min(len(buffer), 3<<10)]
	n, err := r.file.Read(buffer)
	r.ended = n < len(buffer)
	return n, err
}

func readTable(ctx context.Context, table io.Reader, protocol port.Protocol, visit func(Entry)) error {
	return eachRow(ctx, table, protocol, func(r row) bool {
		if stateOf(protocol, r.state) != port.Listen {
			return protocol != port.TCP // The kernel lists all the listeners first.
		}
		r.eachAddress(Entry{Key: port.Key{Protocol: protocol, Port: r.port}, State: port.Listen}, visit)
		return true
	})
}

// eachRow visits the rows until visit returns false.
func eachRow(ctx context.Context, table io.Reader, protocol port.Protocol, visit func(row) bool) error {
	lines := bufio.NewScanner(table)
	lines.Scan() // the heading
	for rows := 0; lines.Scan(); rows++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if rows == maxRows {
			return fmt.Errorf("there are more than %d, too many to read from /proc", maxRows)
		}
		parse := parseInetRow
		if protocol == port.SCTP {
			parse = parseSCTPRow
		}
		r, ok := parse(strings.Fields(lines.Text()))
		if !ok {
			return errUnknownRow
		}
		if !visit(r) {
			return nil
		}
	}
	return lines.Err()
}

// row is the local side of a socket in a table of /proc.
type row struct {
	state uint8
	port  uint16
	addrs []netip.Addr
	// fields are all its columns.
	fields []string
}

func (r row) eachAddress(entry Entry, visit func(Entry)) {
	for _, addr := range r.addrs {
		entry.Addr = addr.Unmap()
		visit(entry)
	}
}

// entry has all that the row says, but for the address. A column that cannot be read gives zero.
func (r row) entry(protocol port.Protocol) Entry {
	const peer, timer, uid, inode, sctpUID, sctpInode = 2, 5, 7, 9, 6, 7
	entry := Entry{Key: port.Key{Protocol: protocol, Port: r.port}, State: stateOf(protocol, r.state)}
	number := func(column int) uint32 {
		value, _ := strconv.ParseUint(r.fields[column], 10, 32)
		return uint32(value)
	}
	if protocol == port.SCTP {
		entry.UID, entry.Inode = number(sctpUID), number(sctpInode)
		return entry
	}
	if len(r.fields) <= inode {
		return entry
	}
	entry.UID, entry.Inode = number(uid), number(inode)
	if left, waits := strings.CutPrefix(r.fields[timer], "03:"); waits && protocol == port.TCP {
		hundredths, _ := strconv.ParseUint(left, 16, 32)
		entry.State, entry.Expires = port.TimeWait, time.Duration(hundredths)*10*time.Millisecond
	}
	if to, ok := parseEndpoint(r.fields[peer]); ok && to.Port() != 0 {
		entry.Peer = to
	}
	return entry
}

// parseInetRow reads "0: 0100007F:0050 00000000:0000 0A ...".
func parseInetRow(fields []string) (row, bool) {
	if len(fields) < 4 {
		return row{}, false
	}
	local, ok := parseEndpoint(fields[1])
	state, err := strconv.ParseUint(fields[3], 16, 8)
	return row{uint8(state), local.Port(), []netip.Addr{local.Addr()}, fields}, ok && err == nil
}

// parseEndpoint reads "0100007F:0050". An address is printed as 32-bit words in host order.
func parseEndpoint(field string) (netip.AddrPort, bool) {
	address, number, _ := strings.Cut(field, ":")
	raw, addrErr := hex.DecodeString(address)
	for word := raw; len(word) >= 4; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	addr, ok := netip.AddrFromSlice(raw)
	local, portErr := strconv.ParseUint(number, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(local)), ok && addrErr == nil && portErr == nil
}

// parseSCTPRow reads the columns "ENDPT SOCK STY SST HBKT LPORT UID INODE LADDRS...".
func parseSCTPRow(fields []string) (row, bool) {
	if len(fields) < 8 {
		return row{}, false
	}
	state, stateErr := strconv.ParseUint(fields[3], 10, 8)
	local, portErr := strconv.ParseUint(fields[5], 10, 16)
	r := row{state: uint8(state), port: uint16(local), fields: fields}
	for _, field := range fields[8:] {
		addr, err := netip.ParseAddr(field)
		if err != nil {
			return row{}, false
		}
		r.addrs = append(r.addrs, addr.WithZone(""))
	}
	return r, stateErr == nil && portErr == nil
}
