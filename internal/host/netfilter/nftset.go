//go:build linux

package netfilter

import (
	"bytes"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/wire"
)

// From linux/netfilter/nf_tables.h, where x/sys lacks them.
const (
	elementKeyEnd   = 10
	elementCatchAll = 2
)

// setDecoder collects the elements of one set of nftables.
type setDecoder struct {
	set
	// intervals means that each element reaches to the next, or to the next end. Only a set whose keys have several
	// parts gives both edges in one element.
	intervals bool
	ends      [][]byte
	err       error
}

// add reports whether there is room for more.
func (d *setDecoder) add(list attributes) bool {
	for _, raw := range wire.Attributes(list) {
		item := attributes(raw)
		data, flags := item.get(unix.NFTA_SET_ELEM_DATA), item.number(unix.NFTA_SET_ELEM_FLAGS)
		e := element{
			low:   bytes.Clone(item.get(unix.NFTA_SET_ELEM_KEY).get(unix.NFTA_DATA_VALUE)),
			value: bytes.Clone(data.get(unix.NFTA_DATA_VALUE)),
		}
		if e.high = e.low; item.has(elementKeyEnd) {
			e.high, d.intervals = bytes.Clone(item.get(elementKeyEnd).get(unix.NFTA_DATA_VALUE)), false
		}
		if data.has(unix.NFTA_DATA_VERDICT) {
			e.verdict = decodeVerdict(data.get(unix.NFTA_DATA_VERDICT))
		}
		switch {
		case flags&elementCatchAll != 0:
			d.catchAll = &e
		case len(e.low) != d.keySize || len(e.high) != d.keySize:
			d.err = errMalformed
		case flags&unix.NFT_SET_ELEM_INTERVAL_END != 0:
			d.ends = append(d.ends, e.low)
		default:
			d.elements = append(d.elements, e)
		}
	}
	if len(d.elements)+len(d.ends) > maxElements {
		d.err = errSetTooLarge
	}
	return d.err == nil
}

func (d *setDecoder) finish() (*set, error) {
	if d.err != nil {
		return nil, d.err
	}
	// A hash table's order changes as it grows.
	slices.SortFunc(d.elements, func(a, b element) int { return bytes.Compare(a.low, b.low) })
	if !d.intervals || len(d.ends) == 0 && d.keySize > 16 {
		return &d.set, nil
	}
	edges := d.ends
	for _, e := range d.elements {
		edges = append(edges, e.low)
	}
	slices.SortFunc(edges, bytes.Compare)
	edges = slices.CompactFunc(edges, bytes.Equal)
	for i := range d.elements {
		e := &d.elements[i]
		e.high = bytes.Repeat([]byte{0xff}, d.keySize)
		if at, _ := slices.BinarySearchFunc(edges, e.low, bytes.Compare); at+1 < len(edges) && d.keySize <= 16 {
			e.high = numberOf(edges[at+1]).minus(one).bytes(d.keySize)
		}
	}
	return &d.set, nil
}
