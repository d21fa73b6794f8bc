package target

import "strings"

const (
	// maxLabel is the most tokens from "port" to its number, and maxName the most in the name of a host.
	maxLabel, maxName = 5, 32
	maxErrnoDigits    = 3
)

// notationAt judges a number by how it is written.
func (ts tokens) notationAt(i int) mention {
	number, before, after := ts[i], ts.at(i-1), ts.at(i+1)
	gap := number.gap
	if before.kind == hostToken && endsHost(before, gap) {
		// In "host:port:address:port", the second pair is where the port is forwarded to.
		earlier := ts.at(i - 2).kind
		if (earlier == numberToken || earlier == hostToken) && (before.gap == ":" || before.gap == "::") {
			return mention{}
		}
		return mention{first: i - 1, last: i, host: before, score: addressScore}
	}
	// Times, dates, versions and sizes go on after the number.
	if after.kind == numberToken && (after.gap == "." || after.gap == ":" || after.gap == "/" ||
		after.gap == "-" && ts.at(i+2).gap == "-") || after.gap == "]." && after.kind == wordToken {
		return mention{}
	}
	if len(number.text) == 1 && !strings.HasSuffix(gap, ":") {
		return mention{}
	}
	if label, found := ts.labelOf(i); found {
		return mention{first: label, last: i, score: labelScore}
	}
	name := ts.nameStart(i - 1)
	switch {
	case after.gap == "/" && after.is(protocolWord) && before.kind != hostToken && gap != ":":
		return mention{first: i, last: i, score: labelScore}
	case hasNoHost(gap) && !before.is(counter):
		return mention{first: i, last: i, score: addressScore}
	case before.kind == hostToken && strings.Trim(gap, `'", `) == "":
		if strings.Contains(gap, ",") {
			return mention{first: i - 1, last: i, host: before, score: addressScore}
		}
		return mention{first: i - 1, last: i, host: before, score: weakScore}
	case endsInAny(gap, `('', `, `("", `):
		return mention{first: i, last: i, score: addressScore}
	case before.is(counter) || ts.at(name).kind != wordToken || !isLetter(ts[name].text[0]):
	case endsInAny(gap, `', `, `", `) && endsInAny(ts[name].gap, `('`, `("`) && startsWithAny(after.gap, ")", ","):
		return mention{first: name, last: i, score: addressScore}
	case (gap == ":" || gap == ">:") && (name == i-1 || !sourceFile.MatchString(before.gap+before.text)):
		if strings.HasSuffix(ts[name].gap, "://") {
			return mention{first: name, last: i, score: addressScore}
		}
		if ts.at(name-1).is(filler|verb) && !ts.at(name-1).is(errorWord|failWord) || ts.at(name-1).text == "use" {
			return mention{first: name, last: i, score: weakScore}
		}
	case gap == "-" && after.gap != "-" && startsWithAny(ts[name].text, "http", "ajp") &&
		(before.kind != wordToken || startsWithAny(before.text, "http", "nio", "bio", "apr")):
		// A connector is named for its protocol and port.
		return mention{first: name, last: i, score: labelScore}
	case before.is(errorWord) && len(number.text) > maxErrnoDigits && strings.Trim(gap, ": ") == "" && after.kind == noToken,
		takesPort(before) && strings.Trim(gap, ` '"[`) == "" &&
			gap[0] == ' ' && (after.gap != " " || after.is(filler)):
		return mention{first: i, last: i, score: weakScore}
	}
	return mention{}
}

// takesPort accepts the words after which a bare number may be a port.
func takesPort(word token) bool {
	return word.is(preposition|verb) && word.text != "for" || word.text == "address"
}

// endsHost reports whether the gap joins an address to its port.
func endsHost(host token, gap string) bool {
	switch gap {
	case ":", "]:", ":[", ">:", "#", "@":
		return true
	}
	return gap == "." && host.text != "localhost"
}

// hasNoHost accepts the gap of ":80", but not that of `"pid":80`.
func hasNoHost(gap string) bool {
	rest, found := strings.CutSuffix(gap, ":")
	return found && (endsInAny(rest, " ", "=", "(", "[", "//", "//+") || len(rest) > 1 && endsInAny(rest, `"`, "'", "-]"))
}

// labelOf finds the word that calls a number a port: "port" in any punctuation, a protocol, or htons.
func (ts tokens) labelOf(i int) (label int, found bool) {
	before, gap := ts.at(i-1), ts[i].gap
	if before.text == "htons" || before.is(protocolWord) && (gap == "/" || gap == ":" || gap == " ") {
		return i - 1, true
	}
	for label = i - 1; label >= max(0, i-maxLabel); label-- {
		// A comma ends a phrase, unless it is that of a pair such as {port,80}.
		isPair := endsInAny(ts[label].gap, "{", "{:", "(", `("`, "('")
		if next := ts[label+1].gap; containsAny(next, ". ", ";", "}", "\t") || strings.Contains(next, ",") && !isPair {
			break
		}
		switch word := ts[label].text; {
		case ts[label].kind == wordToken && isPortWord(word):
			return label, true
		case !ts[label].is(afterLabel), ts[label].is(errorWord) && !strings.HasPrefix(gap, ":"):
			return 0, false
		}
	}
	return 0, false
}

// nameStart goes back to the start of a name such as "broker-0.kafka".
func (ts tokens) nameStart(i int) int {
	for range min(i, maxName) {
		if gap := ts[i].gap; gap != "." && gap != "-" && gap != "_" && (gap != "/" || ts[i].kind != numberToken) {
			break
		}
		i--
	}
	return i
}
