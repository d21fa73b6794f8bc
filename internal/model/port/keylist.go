package port

import (
	"iter"
	"strings"
)

// KeyList is keys as one string, such as "53/UDP 80/TCP", which many pods can share.
type KeyList string

// ListKeys makes a KeyList.
func ListKeys(keys ...Key) KeyList {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.String()
	}
	return KeyList(strings.Join(names, " "))
}

// In yields the keys that have the protocol and one of the ports.
func (l KeyList) In(protocol Protocol, ports Range) iter.Seq[Key] {
	return func(yield func(Key) bool) {
		for name := range strings.FieldsSeq(string(l)) {
			digits, ok := strings.CutSuffix(name, "/"+string(protocol))
			if !ok {
				continue
			}
			if number, err := ParseNumber(digits); err == nil && ports.Contains(number) && !yield(Key{Protocol: protocol, Port: number}) {
				return
			}
		}
	}
}

// Has reports whether the list has the key.
func (l KeyList) Has(key Key) bool {
	for range l.In(key.Protocol, One(key.Port)) {
		return true
	}
	return false
}
