package target

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A regular expression takes some fifty times as long as reading the line. The filters of this file pass
// every line that one of them could match, and few others.

// hasKeyword is the first filter, for a lower-case line that still has its escapes.
func hasKeyword(line string) bool {
	return containsAny(line, "bind", "listen", "in use", "addrinuse", "allocated", "only one usage",
		"nodes are available", "nodes available", "node(s)", "predicate", "free ports")
}

// mayBeBindError passes every lower-case line that matches inUseText, otherText or failureText.
func mayBeBindError(line string) bool {
	if containsAny(line, "addrinuse", "already allocated", "only one usage", "bindexception", "bind() to ") ||
		occursAfter(line, "in use", endsInWhatIsInUse) {
		return true
	}
	saysErrno := containsAny(line, "permission denied", "eacces", "assign requested address", "address not available", "eaddrnotavail")
	mayPrecedeVerb := func(before string) bool {
		return saysErrno && (before == "" || !isWordByte(before[len(before)-1])) ||
			endsInAny(before, "not ", "n't ", "failed to ", "unable to ", "attempting to ")
	}
	return occursAfter(line, "bind", mayPrecedeVerb) || occursAfter(line, "listen", mayPrecedeVerb)
}

func endsInWhatIsInUse(before string) bool {
	if endsInAny(before, "address ", "address is ", "address already ", "address is already ", "connection ") {
		return true
	}
	start := len(before)
	for range len("port") + maxPortToInUse {
		_, size := utf8.DecodeLastRuneInString(before[:start])
		start -= size
	}
	for near, found := before[start:], true; found; {
		if _, near, found = strings.Cut(near, "port"); near != "" && !isWordByte(near[0]) {
			return true
		}
	}
	return false
}

// mayBeScheduling passes every line in which query.ParseScheduling finds a message.
func mayBeScheduling(line string) bool {
	if !containsAny(line, "available", "Predicate", "node(s)", "free") {
		return false
	}
	line = strings.Join(strings.Fields(line), " ")
	endsInTotal := func(before string) bool { return strings.HasSuffix(strings.TrimRight(before, "0123456789"), "/") }
	endsInPredicate := func(before string) bool {
		return strings.HasSuffix(before[:strings.LastIndexByte(before, ' ')+1], "Predicate ")
	}
	return occursAfter(line, " nodes are available", endsInTotal) || occursAfter(line, " failed", endsInPredicate) ||
		containsAny(line, "node(s) didn", "node(s) had ", "node(s) were ", "t have free ports",
			"nodes are available that match", "nodes available to schedule")
}

// occursAfter reports whether the text has the word in a place where what precedes it is accepted.
func occursAfter(text, word string, accepts func(before string) bool) bool {
	for from := 0; ; {
		at := strings.Index(text[from:], word)
		if at < 0 {
			return false
		}
		if accepts(text[:from+at]) {
			return true
		}
		from += at + 1
	}
}

func containsAny(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

func endsInAny(text string, ends ...string) bool {
	return slices.ContainsFunc(ends, func(end string) bool { return strings.HasSuffix(text, end) })
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// isWordByte is \w of a regular expression.
func isWordByte(c byte) bool {
	return isDigit(c) || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_'
}
