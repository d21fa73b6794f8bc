// Package charset turns text as editors and shells save it into UTF-8.
package charset

import (
	"bufio"
	"bytes"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// Decode reads UTF-8 or UTF-16, with or without a byte order mark. Bytes that are neither, such as
// a Latin-1 letter in a comment, become U+FFFD.
func Decode(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(2) // A failure comes again with the first Read.
	return detect(start).NewDecoder().Reader(buffered)
}

func detect(start []byte) encoding.Encoding {
	switch {
	case len(start) < 2:
	case bytes.Equal(start, []byte{0xff, 0xfe}), start[0] != 0 && start[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.Equal(start, []byte{0xfe, 0xff}), start[0] == 0 && start[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return unicode.UTF8BOM
}
