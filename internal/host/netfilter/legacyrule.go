//go:build linux

package netfilter

import (
	"slices"

	"golang.org/x/sys/unix"
)

// entryLayout gives the offsets in struct ipt_entry or struct ip6t_entry. Both begin with the source,
// the destination, their two masks, and the names and masks of two devices.
type entryLayout struct {
	protocol, flags, inverted, targetOffset, size int
	gotoFlag                                      byte
}

var entryLayouts = map[Family]entryLayout{
	IPv4: {protocol: 80, flags: 82, inverted: 83, targetOffset: 88, size: 112, gotoFlag: 2},
	IPv6: {protocol: 128, flags: 131, inverted: 132, targetOffset: 140, size: 168, gotoFlag: 4},
}

// From linux/netfilter/x_tables.h.
const (
	extensionHeader = 32
	// chainHead is the target of the entry that names a chain, and chainHeadSize the size of that target.
	chainHead     = "ERROR"
	chainHeadSize = 64

	verdictDrop, verdictAccept, verdictReturn = -1, -2, -5

	invertsIn, invertsOut, invertsSource, invertsDest, invertsFragment, invertsProtocol = 1, 2, 8, 0x10, 0x20, 0x40
	fragmentFlag                                                                        = 1
)

func cutExtension(raw []byte) (first extension, rest []byte, ok bool) {
	if len(raw) < extensionHeader {
		return extension{}, nil, false
	}
	size := int(nativeUint16(raw, 0))
	if size < extensionHeader || size > len(raw) {
		return extension{}, nil, false
	}
	return extension{cString(raw[2 : extensionHeader-1]), raw[extensionHeader:size:size], raw[extensionHeader-1]}, raw[size:], true
}

// LegacyTable is a table of iptables-legacy, with its hooks.
type LegacyTable struct {
	*Table
	entries *legacyEntries
}

// legacyEntries decodes only the chains that are asked for.
type legacyEntries struct {
	entryLayout
	family Family
	blob   []byte
	// starts has the chains that have been found. A built-in one also has an end, where its policy is.
	starts, ends map[string]int
}

func decodeLegacy(f Family, info LegacyInfo, blob []byte) (*LegacyTable, error) {
	entries := &legacyEntries{entryLayouts[f], f, blob, map[string]int{}, map[string]int{}}
	t := &LegacyTable{newTable(f, string(cString(info.name[:])), 0, entries), entries}
	for number, name := range builtInChains {
		if info.validHooks&(1<<number) == 0 {
			continue
		}
		_, _, policy, ok := entries.at(int(info.ends[number]))
		if !ok || len(policy.data) < 4 {
			return nil, errMalformed
		}
		entries.starts[name], entries.ends[name] = int(info.starts[number]), int(info.ends[number])
		t.Hooks = append(t.Hooks, Hook{
			Chain: name, Priority: legacyPriorities[t.Name], number: uint32(number), nat: t.Name == "nat",
			drops: int32(nativeUint32(policy.data, 0)) == verdictDrop,
		})
	}
	return t, nil
}

// FindChains lists those that are wanted. Any other can be read only once a jump to it has been.
func (t *LegacyTable) FindChains(wanted func(name []byte) bool) (names []string, err error) {
	for offset := 0; offset < len(t.entries.blob); {
		entry, _, target, ok := t.entries.at(offset)
		if !ok {
			return nil, errMalformed
		}
		offset += len(entry)
		if string(target.name) == chainHead && wanted(cString(target.data)) {
			names = append(names, t.entries.nameAt(offset))
		}
	}
	return names, nil
}

func (t *legacyEntries) at(offset int) (entry, matches []byte, target extension, ok bool) {
	if offset < 0 || offset > len(t.blob)-t.size {
		return nil, nil, extension{}, false
	}
	entry = t.blob[offset:]
	targetAt, size := int(nativeUint16(entry, t.targetOffset)), int(nativeUint16(entry, t.targetOffset+2))
	if targetAt < t.size || targetAt > size || size > len(entry) {
		return nil, nil, extension{}, false
	}
	target, _, ok = cutExtension(entry[targetAt:size])
	return entry[:size], entry[t.size:targetAt], target, ok
}

// headAt is the name of the chain that begins at an offset, which is how a jump names it. A rule with no target
// jumps to the next rule, and gets none.
func (t *legacyEntries) headAt(offset int) []byte {
	if head, _, target, ok := t.at(offset - t.size - chainHeadSize); ok && len(head) == t.size+chainHeadSize && string(target.name) == chainHead {
		return cString(target.data)
	}
	return nil
}

func (t *legacyEntries) nameAt(offset int) string {
	name := string(t.headAt(offset))
	if _, builtIn := t.ends[name]; name != "" && !builtIn {
		t.starts[name] = offset
	}
	return name
}

func (*legacyEntries) set(string) (*set, error) { return nil, errMalformed }

func (t *legacyEntries) rules(chain string, jumpsTo []string, visit func(*rule) bool) error {
	offset, found := t.starts[chain]
	end, builtIn := t.ends[chain]
	for found && (!builtIn || offset < end) {
		entry, matches, target, ok := t.at(offset)
		if !ok {
			return errMalformed
		} else if string(target.name) == chainHead {
			break
		}
		offset += len(entry)
		isWanted := func(name string) bool {
			return len(target.name) == 0 && len(target.data) >= 4 && string(t.headAt(int(int32(nativeUint32(target.data, 0))))) == name
		}
		if len(jumpsTo) > 0 && !slices.ContainsFunc(jumpsTo, isWanted) {
			continue
		}
		r, err := t.decode(entry, matches, target)
		if err != nil || !visit(r) {
			return err
		}
	}
	return nil
}

func (t *legacyEntries) decode(entry, matches []byte, target extension) (*rule, error) {
	r := &rule{}
	t.header(r, entry)
	for len(matches) > 0 {
		next, rest, ok := cutExtension(matches)
		if !ok {
			return nil, errMalformed
		}
		matches = rest
		r.match(t.family, next)
	}
	if len(target.name) > 0 {
		r.target(t.family, target)
		return r, nil
	} else if len(target.data) < 4 {
		return nil, errMalformed
	}
	switch code := int32(nativeUint32(target.data, 0)); {
	case code == verdictAccept:
		r.add(verdict{kind: accept})
	case code == verdictDrop:
		r.add(verdict{kind: drop})
	case code == verdictReturn:
		r.add(verdict{kind: leaveChain})
	case code < 0:
		r.add(verdict{kind: divert})
	case t.headAt(int(code)) == nil:
	case entry[t.flags]&t.gotoFlag != 0:
		r.add(verdict{goTo, t.nameAt(int(code))})
	default:
		r.add(verdict{jump, t.nameAt(int(code))})
	}
	return r, nil
}

func (t *legacyEntries) header(r *rule, entry []byte) {
	const name = unix.IFNAMSIZ
	n, inverted := t.family.size(), entry[t.inverted]
	add := func(f field, valueAt, maskAt, size int, invert byte) {
		if mask := entry[maskAt:][:size]; inverted&invert != 0 || numberOf(mask) != (number{}) {
			r.add(maskedTest(f, entry[valueAt:][:size], mask, inverted&invert != 0))
		}
	}
	if number := nativeUint16(entry, t.protocol); number != 0 {
		r.add(equals(load(protocol, 1), small(uint64(number)), inverted&invertsProtocol != 0))
	}
	add(destAddr, n, 3*n, n, invertsDest)
	add(sourceAddr, 0, 2*n, n, invertsSource)
	add(inName, 4*n, 4*n+2*name, name, invertsIn)
	add(outName, 4*n+name, 4*n+3*name, name, invertsOut)
	if t.family == IPv4 && entry[t.flags]&fragmentFlag != 0 {
		r.add(always(inverted&invertsFragment != 0))
	}
}
