//go:build linux

package podnet

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"slices"
)

var errHiddenProcesses = errors.New("some processes' network namespaces are hidden: seeing them needs CAP_SYS_PTRACE")

// findHolders lists the other namespaces that have each address. With an error there may be more.
func findHolders(ctx context.Context, wanted map[netip.Addr]bool) (map[netip.Addr][]*namespace, error) {
	var ipv4, ipv6 bool
	for addr := range wanted {
		ipv4, ipv6 = ipv4 || addr.Is4(), ipv6 || addr.Is6()
	}
	namespaces, failure := listNamespaces(ctx)
	holders := map[netip.Addr][]*namespace{}
	for _, ns := range namespaces {
		var held []netip.Addr
		note := func(addr netip.Addr) {
			// Every namespace has the loopback addresses, and none can be reached at them.
			if wanted[addr] && !addr.IsLoopback() && !slices.Contains(held, addr) {
				held = append(held, addr)
			}
		}
		err := ns.throughProcess(func(process string) (err error) {
			held = nil
			if ipv4 {
				err = readAddrs(ctx, process+"/net/fib_trie", localIPv4, note)
			}
			if ipv6 && err == nil {
				err = readAddrs(ctx, process+"/net/if_inet6", localIPv6, note)
			}
			return err
		})
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, errGone):
		case err != nil:
			failure = cmp.Or(failure, fmt.Errorf("reading a network namespace's addresses: %w", err))
		default:
			for _, addr := range held {
				holders[addr] = append(holders[addr], ns)
			}
		}
	}
	return holders, failure
}

// listNamespaces leaves out the caller's own. With an error it returns those that it found.
func listNamespaces(ctx context.Context) (namespaces []*namespace, failure error) {
	own, err := os.Readlink(ownNamespace)
	if err != nil {
		return nil, fmt.Errorf("finding the node's network namespace: %w", err)
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	byName := map[string]*namespace{}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if first := entry.Name()[0]; first < '0' || first > '9' {
			continue
		}
		process := "/proc/" + entry.Name()
		switch name, err := os.Readlink(process + "/ns/net"); {
		case ended(err), name == own:
		case errors.Is(err, fs.ErrPermission):
			// The kernel gives the same error for a process that ends during the call.
			if _, err := os.Stat(process); err == nil {
				failure = errHiddenProcesses
			}
		case err != nil:
			failure = fmt.Errorf("listing network namespaces: %w", err)
		default:
			if byName[name] == nil {
				byName[name] = &namespace{name: name, id: noNamespace}
				namespaces = append(namespaces, byName[name])
			}
			byName[name].processes = append(byName[name].processes, process)
		}
	}
	return namespaces, failure
}

// addrParser visits the local addresses in a file of /proc/PID/net.
type addrParser func(ctx context.Context, file io.Reader, visit func(netip.Addr)) error

func readAddrs(ctx context.Context, path string, parse addrParser, visit func(netip.Addr)) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The kernel lacks the family.
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return parse(ctx, file, visit)
}

// localIPv4 reads fib_trie, where a line "|-- 10.0.0.5" is followed by one for each route to that address.
func localIPv4(ctx context.Context, file io.Reader, visit func(netip.Addr)) error {
	var leaf []byte
	lines := bufio.NewScanner(file)
	for ctx.Err() == nil && lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if address, ok := bytes.CutPrefix(line, []byte("|-- ")); ok {
			leaf = append(leaf[:0], address...)
		} else if string(line) == "/32 host LOCAL" {
			if addr, err := netip.ParseAddr(string(leaf)); err == nil && addr.Is4() {
				visit(addr)
			}
		}
	}
	return cmp.Or(ctx.Err(), lines.Err())
}

// localIPv6 reads if_inet6, where each line starts with an address in hex.
func localIPv6(ctx context.Context, file io.Reader, visit func(netip.Addr)) error {
	lines := bufio.NewScanner(file)
	for ctx.Err() == nil && lines.Scan() {
		address, _, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		if raw, err := hex.AppendDecode(nil, address); err == nil && len(raw) == 16 {
			visit(netip.AddrFrom16([16]byte(raw)))
		}
	}
	return cmp.Or(ctx.Err(), lines.Err())
}
