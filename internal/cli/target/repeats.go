package target

import "strings"

// maxRememberedBytes bounds the memory of repeats, which forgets everything once it has that much.
const maxRememberedBytes = 4 << 20

// entryBytes is about what a line costs besides its text.
const entryBytes = 256

// repeats remembers the lines that were parsed, since a program that fails prints the same error again
// and again, with another time and other ids.
type repeats struct {
	// byShape has where the addresses are in lines of one shape, which is the same for all of them.
	byShape map[string][]span
	// seen has what was found for each shape together with each text that it had at its addresses.
	seen  map[string]parsed
	bytes int
}

// parsed is what was found in a line.
type parsed struct {
	failure
	scheduling bool
}

// span is the bytes of a line from one index up to another.
type span struct{ from, to int }

// parseOnce calls parse unless an earlier line has given all that this one would.
func (r *repeats) parseOnce(line string, parse func() parsed) parsed {
	shape := shapeOf(line)
	if addresses, known := r.byShape[shape]; known {
		if found, known := r.seen[withAddresses(shape, line, addresses)]; known {
			return found
		}
	}
	if r.byShape == nil || r.bytes > maxRememberedBytes {
		*r = repeats{byShape: map[string][]span{}, seen: map[string]parsed{}}
	}
	found := parse()
	key := withAddresses(shape, line, found.addresses)
	r.byShape[shape], r.seen[key] = found.addresses, found
	r.bytes += len(shape) + len(key) + entryBytes
	return found
}

func withAddresses(shape, line string, addresses []span) string {
	var key strings.Builder
	key.WriteString(shape)
	for _, address := range addresses {
		key.WriteString("\n")
		key.WriteString(line[address.from:address.to])
	}
	return key.String()
}

// shapeOf blanks out what no rule tells apart: one digit from another, and one hexadecimal id from
// another. The rules find the addresses of lines of one shape at the same places.
func shapeOf(line string) string {
	shape := []byte(line)
	for start := 0; start < len(line); start++ {
		end, allHex, hasLetter := start, true, false
		for ; end < len(line) && isWordByte(line[end]); end++ {
			if c := line[end]; !isDigit(c) {
				allHex, hasLetter = allHex && 'a' <= c && c <= 'f', true
			} else if end == 0 || strings.IndexByte("pPvV(", line[end-1]) < 0 {
				// The digits that are kept are those of "tcp6", "tcpv4" and "bind(2)".
				shape[end] = '0'
			}
		}
		const shortestID = 4
		if allHex && hasLetter && end-start >= shortestID {
			blankID(shape, start, end)
		}
		start = end
	}
	return string(shape)
}

// blankID keeps a digit at the start, where a host's name has none, and before a slash, as in "53/udp".
func blankID(shape []byte, start, end int) {
	for i := start; i < end; i++ {
		matters := i == start || i+1 < len(shape) && shape[i+1] == '/'
		if !matters || !isDigit(shape[i]) {
			shape[i] = 'a'
		}
	}
}
