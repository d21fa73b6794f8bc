package target

import (
	"regexp"
	"strings"
)

type tokenKind uint8

const (
	noToken tokenKind = iota
	wordToken
	numberToken
	// hostToken is an IP address, "*" or "localhost".
	hostToken
	pathToken
)

// token is a part of a lower-case line. Lines of one shape have the same tokens, but for their digits and ids.
type token struct {
	span
	kind tokenKind
	role role
	text string
	// gap is the spaces and punctuation before it.
	gap string
}

func (t token) is(roles role) bool { return t.role&roles != 0 }

// tokens ends with one of noToken, whose gap is the end of the line.
type tokens []token

// at gives the zero token beyond either end.
func (ts tokens) at(i int) token {
	if i < 0 || i >= len(ts) {
		return token{}
	}
	return ts[i]
}

const maxPath = 256

var (
	// Erlang writes an address as a tuple.
	hostText = regexp.MustCompile(`^(?:\d+\.\d+\.\d+\.\d+\b(?:%[\w.-]+)?|\[[0-9a-f.]*:[0-9a-f.]*:[0-9a-f:.]*(?:%[\w.-]+)?\]|` +
		`\{\d+(?:, ?\d+){3}(?:(?:, ?\d+){4})?\})`)
	// Java writes "/address", and libp2p "/ip4/address/tcp/port".
	notPath = regexp.MustCompile(`^/(?:/|$|ip\d/|dns\d?/|\[|\d+\.\d+\.|[0-9a-f]*:)`)
)

func tokenize(line string) tokens {
	ts := make(tokens, 0, len(line)/4+1)
	end := 0
	for at := 0; at < len(line); {
		kind, length := nextToken(line, at, ts.at(len(ts)-1))
		if kind == noToken {
			at++
			continue
		}
		t := token{span: span{at, at + length}, kind: kind, text: line[at : at+length], gap: line[end:at]}
		if kind == wordToken {
			t.role = roleOf(t.text)
		}
		ts = append(ts, t)
		at, end = t.to, t.to
	}
	return append(ts, token{span: span{len(line), len(line)}, gap: line[end:]})
}

func nextToken(line string, at int, previous token) (kind tokenKind, length int) {
	rest := line[at:]
	if rest[0] == ' ' {
		return noToken, 0
	}
	if at == 0 || strings.IndexByte(" \t\"'`([{<=,:", line[at-1]) >= 0 && previous.to != at {
		if length := pathLength(line[:at], rest, previous); length > 0 {
			return pathToken, length
		}
	}
	if length := hostLength(rest, at > 0 && previous.to == at); length > 0 {
		return hostToken, length
	}
	kind = numberToken
	for ; length < len(rest) && (isDigit(rest[length]) || isLetter(rest[length])); length++ {
		if !isDigit(rest[length]) {
			kind = wordToken
		}
	}
	switch rest[:length] {
	case "":
		return noToken, 0
	case "localhost":
		return hostToken, length
	}
	return kind, length
}

// hostLength measures the address that the text starts with. joined means that it touches the token before it.
func hostLength(text string, joined bool) int {
	switch c := text[0]; {
	case c == '*':
		if startsWithAny(text, "*:", "*.", "*,") {
			return 1
		}
		return 0
	case c == '[' || c == '{' || isDigit(c) && strings.HasPrefix(strings.TrimLeft(text, digits), "."):
		host := hostText.FindString(text)
		// HAProxy's brackets hold the port too.
		if c == '[' && !startsWithAny(text[len(host):], ":", "%") {
			return 0
		}
		return len(host)
	case joined:
		return 0
	case strings.HasPrefix(text, ":::"):
		return len("::")
	}
	// An IPv6 address without brackets may have its port after one more colon.
	end := 0
	for end < min(len(text), maxPath) && (isHex(text[end]) || text[end] == ':' || text[end] == '.') {
		end++
	}
	isIPv6 := func(text string) bool { return strings.Contains(text, "::") || strings.Count(text, ":") == 7 }
	address := text[:end]
	if !strings.Contains(address, ":") || end < len(text) && isWordByte(text[end]) {
		return 0
	}
	if !strings.HasSuffix(address, "::") {
		address = strings.TrimRight(address, ":.")
	}
	host, hasPort := strings.CutSuffix(strings.TrimRight(address, digits), ":")
	if hasPort && isIPv6(host) && !strings.HasSuffix(address, ":") {
		return len(host)
	}
	if isIPv6(address) {
		return len(address)
	}
	return 0
}

// pathLength measures the path or abstract name that the text starts with.
func pathLength(before, text string, previous token) int {
	afterUnix := strings.HasPrefix(previous.text, "unix")
	if c := text[0]; !afterUnix && c != '/' && c != '.' && c != '~' && c != '@' && !previous.is(filler|verb) {
		return 0
	}
	// strace writes an abstract name as @"name".
	quote := 0
	if strings.HasPrefix(text, `@"`) {
		quote = len(`@"`)
	}
	run := text[:min(len(text), maxPath)]
	if end := strings.IndexAny(run[quote:], " \t\r\n\"'`,;()[]{}<>"); end >= 0 {
		run = run[:quote+end]
	}
	path := strings.TrimRight(run, ":.")
	isPath := false
	switch {
	case len(path) < 2:
	case path[0] == '/':
		isPath = afterUnix && strings.HasSuffix(before, ":") || !notPath.MatchString(path)
	case path[0] == '@':
		isPath = afterUnix || !isDigit(path[1])
	default:
		isPath = startsWithAny(path, "./", "../", "~/") ||
			strings.HasSuffix(path, ".sock") && !strings.ContainsAny(path, ":=") ||
			afterUnix && strings.HasPrefix(text[len(path):], ": bind: ")
	}
	if !isPath {
		return 0
	}
	return len(path)
}
