package target

import (
	"encoding/hex"
	"regexp"
	"strings"
	"unicode/utf8"
)

// plainText takes a line out of Docker's stream headers, JSON's escapes and a terminal's colours.
func plainText(line string) string {
	line = replaceFrom(line, "\x01\x02", dockerHeader)
	line = replaceFrom(line, `\`, jsonEscape)
	return replaceFrom(line, "\x1b", colour)
}

// lowerASCII leaves every byte in its place, which strings.ToLower does not.
func lowerASCII(line string) string {
	var lower []byte
	for i := range len(line) {
		if c := line[i]; 'A' <= c && c <= 'Z' {
			if lower == nil {
				lower = []byte(line)
			}
			lower[i] = c + 'a' - 'A'
		}
	}
	if lower == nil {
		return line
	}
	return string(lower)
}

const isoTime = `\d{4}-\d\d-\d\dt[\d:.]+(?:z|[-+][\d:]+)`

// prefixText is what kubectl, Compose, the journal, a runtime or Docker's files put before a program's own line.
// Its groups name the program.
var prefixText = regexp.MustCompile(`^(?:\[(pod/\S+)\] |([\w.-]+) +\| )?` +
	`(?:(?:[a-z]{3} [ \d]\d [\d:.]+|` + isoTime + `) \S+ ([^\s\[\]]+)\[\d+\]: |` +
	isoTime + ` (?:std(?:out|err) [fp] )?|\{"log":")?`)

// cutPrefix splits a lower-case line into who wrote it, if that is said, and what they wrote.
func cutPrefix(line string) (writer, message string) {
	match := prefixText.FindStringSubmatch(line)
	return match[1] + match[2] + match[3], line[len(match[0]):]
}

// endsJSONString accepts what follows the last line break of a JSON string, which is no line of its own.
func endsJSONString(part string) bool { return startsWithAny(part, `","`, `"}`) }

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
	if number, ok := strings.CutPrefix(rest, "u00"); ok && len(number) >= 2 {
		if code, err := hex.DecodeString(number[:2]); err == nil && code[0] < utf8.RuneSelf {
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
