//go:build linux

// Package forward reads the NAT rules with which portmap, CRI-O and Docker publish host ports, from
// nf_tables and from iptables-legacy, and works out which of them traffic from outside reaches.
package forward

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
)

// hooked is the forwards of one table, and the priority of its prerouting hook.
type hooked struct {
	priority int32
	forwards []port.Forward
}

// store is one kernel facility that holds rules.
type store interface {
	// refresh rereads the rules if they may have changed, and reports whether it did.
	refresh() bool
	result() ([]hooked, error)
	close()
}

// Reader keeps a node's forwards current. It is for one goroutine at a time.
type Reader struct {
	stores []store
}

// NewReader returns a Reader that has read nothing yet.
func NewReader() *Reader {
	return &Reader{stores: []store{newNFTStore(), newLegacyStore(ipv4), newLegacyStore(ipv6)}}
}

// Refresh rereads what may have changed, and reports whether there was any such thing.
func (r *Reader) Refresh() (reread bool) {
	for _, s := range r.stores {
		reread = s.refresh() || reread
	}
	return reread
}

// Forwards lists the forwards in the order in which a packet meets them, and then those that none
// does. With an error it lists those of the stores that could be read.
func (r *Reader) Forwards() (forwards []port.Forward, failure error) {
	var tables []hooked
	for _, s := range r.stores {
		found, err := s.result()
		tables, failure = append(tables, found...), cmp.Or(failure, err)
	}
	slices.SortStableFunc(tables, func(a, b hooked) int { return cmp.Compare(a.priority, b.priority) })
	for _, reached := range []bool{true, false} {
		for _, t := range tables {
			for _, forward := range t.forwards {
				if forward.Reached == reached {
					forwards = append(forwards, forward)
				}
			}
		}
	}
	return forwards, failure
}

// Close releases the Reader's sockets.
func (r *Reader) Close() {
	for _, s := range r.stores {
		s.close()
	}
}

// outcome is the result of a store's last read.
type outcome struct {
	tables []hooked
	err    error
}

func (o *outcome) result() ([]hooked, error) { return o.tables, o.err }

// set records a read, and reports whether it can differ from the one before.
func (o *outcome) set(what string, tables []hooked, err error) bool {
	before := *o
	o.tables, o.err = tables, nil
	if errors.Is(err, os.ErrPermission) {
		o.err = errors.New("reading NAT rules needs root, with CAP_NET_ADMIN")
	} else if err != nil {
		o.err = fmt.Errorf("reading %s: %w", what, err)
	}
	return tables != nil || before.tables != nil || o.err != nil || before.err != nil
}
