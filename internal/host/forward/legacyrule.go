//go:build linux

package forward

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/google/nftables/xt"

	"github.com/portdrift/portdrift/internal/model/port"
)

var errMalformed = errors.New("malformed rule")

// entryLayout gives the offsets in struct ipt_entry or struct ip6t_entry. Both begin with the source,
// the destination, their two masks, and the names and masks of two devices.
type entryLayout struct {
	protocol, flags, inverted, targetOffset, size int
	gotoFlag                                      byte
}

var entryLayouts = map[family]entryLayout{
	ipv4: {protocol: 80, flags: 82, inverted: 83, targetOffset: 88, size: 112, gotoFlag: 2},
	ipv6: {protocol: 128, flags: 131, inverted: 132, targetOffset: 140, size: 168, gotoFlag: 4},
}

// From linux/netfilter/x_tables.h.
const (
	extensionHeader = 32
	// chainHead is the target of the entry that names a chain.
	chainHead = "ERROR"

	verdictDrop   = -1
	verdictAccept = -2
	verdictReturn = -5

	invertsDestination = 0x10
	invertsProtocol    = 0x40
)

// extension is a struct xt_entry_match or xt_entry_target.
type extension struct {
	name, data []byte
	revision   uint8
}

func cutExtension(raw []byte) (first extension, rest []byte, ok bool) {
	if len(raw) < extensionHeader {
		return extension{}, nil, false
	}
	size := int(binary.NativeEndian.Uint16(raw))
	if size < extensionHeader || size > len(raw) {
		return extension{}, nil, false
	}
	return extension{
		cString(raw[2 : extensionHeader-1]), raw[extensionHeader:size:size], raw[extensionHeader-1],
	}, raw[size:], true
}

func (e extension) info(f family) (xt.InfoAny, error) {
	return xt.Unmarshal(string(e.name), f.xt(), uint32(e.revision), e.data)
}

func cString(raw []byte) []byte {
	text, _, _ := bytes.Cut(raw, []byte{0})
	return text
}

// legacyTable decodes only the chains that are asked for.
type legacyTable struct {
	entryLayout
	family family
	blob   []byte
	// A jump names its chain by offset. Of kube-proxy's chains, only those that tell its mode are here.
	names map[int]string
	spans map[string][2]int
}

// decodeLegacy reads a nat table. Its prerouting chain runs from start to its policy at end.
func decodeLegacy(f family, blob []byte, start, end uint32) ([]port.Forward, port.Proxy, error) {
	l := iptablesLayout(port.IPTablesLegacy)
	t := legacyTable{entryLayouts[f], f, blob, map[int]string{}, map[string][2]int{}}
	var leaves []string
	current := ""
	for offset := 0; offset < len(blob); {
		entry, _, target, ok := t.entryAt(offset)
		if !ok {
			return nil, port.Proxy{}, errMalformed
		}
		next := offset + len(entry)
		if string(target.name) == chainHead {
			name := cString(target.data)
			current = ""
			if !isKubeProxyChain(name) || tellsProxyMode(name) {
				current = string(name)
				t.names[next], t.spans[current] = current, [2]int{next, next}
			}
			if isLeaf(name) {
				leaves = append(leaves, current)
			}
		} else if current != "" {
			t.spans[current] = [2]int{t.spans[current][0], next}
		}
		offset = next
	}
	t.spans[l.hook] = [2]int{int(start), int(end)}
	forwards, walkErr := walk(t, l, f, true, leaves)
	proxy, proxyErr := proxyInIPTables(f, l.hook, t.jumps)
	return forwards, proxy, cmp.Or(walkErr, proxyErr)
}

func (t legacyTable) entryAt(offset int) (entry, matches []byte, target extension, ok bool) {
	if offset < 0 || offset > len(t.blob)-t.size {
		return nil, nil, extension{}, false
	}
	entry = t.blob[offset:]
	targetAt := int(binary.NativeEndian.Uint16(entry[t.targetOffset:]))
	size := int(binary.NativeEndian.Uint16(entry[t.targetOffset+2:]))
	if targetAt < t.size || targetAt > size || size > len(entry) {
		return nil, nil, extension{}, false
	}
	target, _, ok = cutExtension(entry[targetAt:size])
	return entry[:size], entry[t.size:targetAt], target, ok
}

func (legacyTable) elements(string) ([]rule, error) { return nil, nil }

func (t legacyTable) chain(name string) ([]rule, error) {
	return t.rules(name, func(extension) bool { return true })
}

// jumps is a jumpFinder.
func (t legacyTable) jumps(chain string, targets ...string) ([]rule, error) {
	return t.rules(chain, func(target extension) bool {
		isVerdict := len(target.name) == 0 && len(target.data) >= 4
		return isVerdict && slices.Contains(targets, t.names[int(int32(binary.NativeEndian.Uint32(target.data)))])
	})
}

// rules decodes those of a chain whose target is wanted.
func (t legacyTable) rules(chain string, wanted func(target extension) bool) (rules []rule, err error) {
	for offset, end := t.spans[chain][0], t.spans[chain][1]; offset < end; {
		entry, matches, target, ok := t.entryAt(offset)
		if !ok {
			return nil, errMalformed
		}
		offset += len(entry)
		if !wanted(target) {
			continue
		}
		r := rule{match: t.header(entry)}
		for len(matches) > 0 {
			next, rest, ok := cutExtension(matches)
			if !ok {
				return nil, errMalformed
			}
			matches = rest
			info, err := next.info(t.family)
			if err != nil {
				return nil, err
			}
			r.addMatch(string(next.name), info)
		}
		if err := t.setAction(&r, target, entry[t.flags]&t.gotoFlag != 0); err != nil {
			return nil, err
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func (t legacyTable) header(entry []byte) (m match) {
	n, inverted := t.family.addrLen(), entry[t.inverted]
	destination, sourceMask, destinationMask, devices := entry[n:2*n], entry[2*n:3*n], entry[3*n:4*n], entry[4*n:t.protocol]
	anySet := func(raw []byte) bool { return slices.ContainsFunc(raw, func(b byte) bool { return b != 0 }) }
	if inverted&invertsProtocol == 0 {
		m.protocol = uint8(binary.NativeEndian.Uint16(entry[t.protocol:]))
	}
	if inverted&invertsDestination == 0 && bytes.Count(destinationMask, []byte{0xff}) == n {
		m.addr = t.family.addr(destination)
	}
	m.excludesAddrs = inverted&invertsDestination != 0
	m.hasOtherConditions = inverted != 0 || anySet(sourceMask) || anySet(devices) ||
		!m.addr.IsValid() && anySet(destinationMask)
	return m
}

func (t legacyTable) setAction(r *rule, target extension, isGoto bool) error {
	if len(target.name) > 0 {
		info, err := target.info(t.family)
		r.setTarget(t.family, string(target.name), info)
		return err
	}
	if len(target.data) < 4 {
		return errMalformed
	}
	switch verdict := int32(binary.NativeEndian.Uint32(target.data)); verdict {
	case verdictAccept, verdictDrop:
		r.action = leaveTable
	case verdictReturn:
		r.action = leaveChain
	default:
		r.name = t.names[int(verdict)]
		if r.name != "" && isGoto {
			r.action = goTo
		} else if r.name != "" {
			r.action = jump
		}
	}
	return nil
}
