package target

import (
	"encoding/hex"
	"strings"
	"unicode/utf8"
)

// plainText takes a line out of Docker's stream headers, JSON's escapes and a terminal's colours.
func plainText(line string) string {
	line = replaceFrom(line, "\x01\x02", dockerHeader)
	line = replaceFrom(line, `\`, jsonEscape)
	return replaceFrom(line, "\x1b", colour)
}

// replaceFrom calls replace with the text from each of the starting bytes on. That returns how many bytes it
// has read, at least one, and what to put in their place.
func replaceFrom(text, starts string, replace func(rest string) (length int, with string)) string {
	at := strings.IndexAny(text, starts)
	if at < 0 {
		return text
	}
	var out strings.Builder
	out.Grow(len(text))
	for ; at >= 0; at = strings.IndexAny(text, starts) {
		length, with := replace(text[at:])
		out.WriteString(text[:at])
		out.WriteString(with)
		text = text[at+length:]
	}
	out.WriteString(text)
	return out.String()
}

// dockerHeader precedes each line from Docker's API: the stream's number, three zeros and a length.
// The length's last byte may be a letter, which would join the first word.
func dockerHeader(text string) (length int, with string) {
	rest, isHeader := strings.CutPrefix(text[1:], "\x00\x00\x00\x00")
	// The log has been decoded, so a byte of the length may have become a longer rune.
	for range 3 {
		_, size := utf8.DecodeRuneInString(rest)
		rest, isHeader = rest[size:], isHeader && size > 0
	}
	if !isHeader {
		return 1, text[:1]
	}
	return len(text) - len(rest), ""
}

// jsonEscape reads the escapes that occur in error messages, at any depth of JSON quoting.
func jsonEscape(text string) (length int, with string) {
	rest := strings.TrimLeft(text, `\`)
	slashes := len(text) - len(rest)
	switch first := rest[:min(1, len(rest))]; first {
	case `"`, "'", "/":
		return slashes + 1, first
	case "n":
		return slashes + 1, "\n"
	case "r", "t":
		return slashes + 1, " "
	}
	if digits, ok := strings.CutPrefix(rest, "u00"); ok && len(digits) >= 2 {
		if code, err := hex.DecodeString(digits[:2]); err == nil && code[0] < utf8.RuneSelf {
			return slashes + len("u0000"), string(code)
		}
	}
	return slashes, text[:slashes]
}

func colour(text string) (length int, with string) {
	if codes, ok := strings.CutPrefix(text, "\x1b["); ok {
		if rest, ok := strings.CutPrefix(strings.TrimLeft(codes, "0123456789;"), "m"); ok {
			return len(text) - len(rest), ""
		}
	}
	return 1, text[:1]
}
