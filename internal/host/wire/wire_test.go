//go:build linux

package wire

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSplit(t *testing.T) {
	part := Request(20, unix.NLM_F_MULTI, []byte("part"))
	denied := -int32(unix.EPERM)
	for name, test := range map[string]struct {
		data     []byte
		sequence uint32
		parts    int
		done     bool
		err      error
	}{
		"more to come": {data: slices.Concat(part, part), parts: 2},
		"whole dump":   {data: slices.Concat(part, Request(unix.NLMSG_DONE, 0, make([]byte, 4))), parts: 1, done: true},
		"single reply": {data: Request(20, 0, nil), parts: 1, done: true},
		"failed dump": {
			data: Request(unix.NLMSG_DONE, 0, binary.NativeEndian.AppendUint32(nil, uint32(denied))), done: true,
			err: unix.EPERM,
		},
		"cut short":        {data: part[:len(part)-1], done: true, err: ErrMalformed},
		"earlier exchange": {data: part, sequence: 1},
	} {
		parts := 0
		done, err := split(test.data, test.sequence, func([]byte) { parts++ })
		if parts != test.parts || done != test.done || !errors.Is(err, test.err) {
			t.Errorf("%s: %d parts, done %t, error %v", name, parts, done, err)
		}
	}
}

func FuzzSplit(f *testing.F) {
	f.Add(Request(20, unix.NLM_F_MULTI, []byte{5, 0, 11, 0, 1, 0, 0, 0}))
	f.Fuzz(func(t *testing.T, data []byte) {
		total := 0
		_, _ = split(data, 0, func(payload []byte) {
			for _, value := range Attributes(payload) {
				total += unix.NLA_HDRLEN + len(value)
			}
		})
		if total > len(data) {
			t.Errorf("%d bytes of attributes came from %d", total, len(data))
		}
	})
}
