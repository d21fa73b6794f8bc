package target

import (
	"regexp"
	"slices"
	"strings"
)

// The score of a mention is the sum of what its notation is worth and of what it is linked to.
const (
	// A weak notation, such as a bare number, may be anything, and counts only right after what speaks of it.
	weakScore    = 1
	socketScore  = 3
	labelScore   = 4
	addressScore = 5

	verbScore  = 2
	errorScore = 4
)

const (
	// maxLink is the most tokens between an address and a word that speaks of it.
	maxLink = 14
	// maxLabel is the most tokens from "port" to its number.
	maxLabel = 5
	// maxName is the most tokens in the name of a host.
	maxName = 32
	// maxStrangers is the most unknown words in "bind the metrics exporter to".
	maxStrangers = 3
)

var sourceFile = regexp.MustCompile(`\.(?:go|c|cc|cpp|h|py|js|ts|java|rs|rb|erl|cfg|conf|ya?ml|json|toml|pid|log)(?:$|:)`)

// mention is a place where a line may name the port or the Unix socket of a bind.
type mention struct {
	// first and last are the indexes of its tokens. The last is the number or the path.
	first, last int
	// host is the zero token where the line gives a name or no address.
	host  token
	score int
	links
}

// links is what the words around a mention say of it.
type links struct {
	// toVerb means that it is the object of "bind" or "listen", and toError that it is the subject of the error.
	toVerb, toError bool
	// toServer means that it follows "server on" or "server at".
	toServer bool
	// toPeer means that it is the other end of a connection.
	toPeer bool
}

// bestMentions gives the mentions with the highest score.
func (ts tokens) bestMentions() (best []mention) {
	var previous mention
	for i, t := range ts {
		var m mention
		switch {
		case t.kind == pathToken:
			m = ts.pathAt(i)
		case t.kind == numberToken && previous.score > 0 && ts.continuesList(previous, i):
			m, m.last = previous, i
		case t.kind == numberToken:
			m = ts.portAt(i)
		}
		if m.score == 0 {
			continue
		}
		previous = m
		if len(best) > 0 && m.score > best[0].score {
			best = best[:0]
		}
		if len(best) == 0 || m.score == best[0].score && len(best) < maxBinds {
			best = append(best, m)
		}
	}
	return best
}

// areRivals reports whether one error may be about either of two mentions, and need not be about both.
func (ts tokens) areRivals(a, b mention) bool {
	isList := a.first == b.first
	isError := func(t token) bool { return t.is(errorWord) }
	return !isList && (!a.toError || !a.toVerb && !slices.ContainsFunc(ts[a.last:b.last], isError))
}

// continuesList accepts the later numbers of "ports 80, 443 and 8080".
func (ts tokens) continuesList(list mention, i int) bool {
	return (strings.HasSuffix(ts[list.first].text, "ports") || ts.at(list.first+1).text == "s") &&
		(i == list.last+1 && strings.TrimSpace(ts[i].gap) == "," || i == list.last+2 && ts[i-1].text == "and")
}

func (ts tokens) portAt(i int) mention {
	m := ts.notationAt(i)
	if m.score == 0 {
		return mention{}
	}
	m.links = ts.linksOf(m.first, i)
	before := ts.at(m.first - 1)
	// A field such as "node=10.0.0.1:7946" says itself what it is.
	isOtherField := before.kind == wordToken && !before.is(filler|verb) && containsAny(ts[m.first].gap, "=", `":`, "://")
	switch {
	case m.toPeer && (!m.toError || m.score != labelScore && !hasNoHost(ts[i].gap)),
		m.score == weakScore && !m.toVerb && !m.toServer && !before.is(errorWord),
		isOtherField && !m.toVerb && m.score != labelScore:
		return mention{}
	}
	if m.host.kind == noToken && m.score == labelScore {
		m.host = ts.hostNear(m)
	}
	return m.withLinks()
}

func (m mention) withLinks() mention {
	if m.toVerb {
		m.score += verbScore
	}
	if m.toError {
		m.score += errorScore
	}
	return m
}

// notationAt judges a number by how it is written.
func (ts tokens) notationAt(i int) mention {
	number, before, after := ts[i], ts.at(i-1), ts.at(i+1)
	gap := number.gap
	if before.kind == hostToken && endsHost(before, gap) {
		// In "host:port:address:port", the second pair is where the port is forwarded to.
		if earlier := ts.at(i - 2); earlier.kind != wordToken && earlier.kind != noToken && before.gap != "" && strings.Trim(before.gap, ":") == "" {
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
	case before.is(errorWord) && len(number.text) > len("125") && strings.Trim(gap, ": ") == "" && after.kind == noToken,
		(before.is(preposition) && before.text != "for" || before.is(verb) || before.text == "address") && strings.Trim(gap, ` '"[`) == "" &&
			gap[0] == ' ' && (after.gap != " " || after.is(filler)):
		return mention{first: i, last: i, score: weakScore}
	}
	return mention{}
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
	return found && (endsInAny(rest, " ", "=", "(", "[", "//") || len(rest) > 1 && endsInAny(rest, `"`, "'", "-]"))
}

// labelOf finds the word that calls a number a port: "port" in any punctuation, a protocol, or htons.
func (ts tokens) labelOf(i int) (label int, found bool) {
	before, gap := ts.at(i-1), ts[i].gap
	if before.text == "htons" || before.is(protocolWord) && (gap == "/" || gap == ":" || gap == " ") {
		return i - 1, true
	}
	for label = i - 1; label >= max(0, i-maxLabel); label-- {
		if containsAny(ts[label+1].gap, ". ", ";", "}", "\t") || strings.Contains(ts[label+1].gap, ",") && !endsInAny(ts[label].gap, "{", "{:", "(", `("`, "('") {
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

// hostNear finds the address that stands apart from a port, with nothing but filler between them.
func (ts tokens) hostNear(m mention) token {
	for _, step := range []int{-1, 1} {
		i := m.first
		if step > 0 {
			i = m.last
		}
		for range maxLink {
			i += step
			t := ts.at(i)
			if t.kind == hostToken && !ts.hasPort(i) && !ts.linksOf(i, i).toPeer {
				return t
			}
			if !t.is(filler) && (t.kind != numberToken || len(t.text) > 1) {
				break
			}
		}
	}
	return token{}
}

// hasPort reports whether the address at an index is followed by a port of its own.
func (ts tokens) hasPort(i int) bool {
	return ts.at(i+1).kind == numberToken && endsHost(ts[i], ts[i+1].gap)
}

func (ts tokens) pathAt(i int) mention {
	m := mention{first: i, last: i, links: ts.linksOf(i, i)}
	path, before := ts[i], ts.at(i-1)
	saysUnix := before.text == "path" && ts.at(i-2).text == "sun" || startsWithAny(before.text, "unix", "ipc", "socket") ||
		before.is(filler) && startsWithAny(ts.at(i-2).text, "unix", "socket") && !strings.Contains(path.gap, ",")
	switch {
	case m.toPeer || sourceFile.MatchString(path.text):
		return mention{}
	case saysUnix || containsAny(path.text, ".sock", "/.s."):
		m.score = socketScore
	case m.toVerb && m.toError && !strings.Contains(path.gap, ",") && (before.text != "at" || !ts.at(i-2).is(errorWord)):
		m.score = weakScore
	default:
		return mention{}
	}
	return m.withLinks()
}

// linksOf reads outwards from some tokens for as long as the words are filler.
func (ts tokens) linksOf(first, last int) links {
	l := ts.linksBefore(first)
	// A connection is written as "local->remote".
	l.toPeer = l.toPeer && !strings.HasPrefix(ts.at(last+1).gap, "->") || strings.Contains(ts[first].gap, "->")
	for i := last + 1; i < min(len(ts), last+maxLink) && !l.toError && !endsSentence(ts[i].gap); i++ {
		if !ts[i].is(filler|verb) && !ts.isAside(i) {
			break
		}
		l.toError = ts[i].is(errorWord) || ts[i].text == "failed"
	}
	return l
}

func (ts tokens) linksBefore(first int) (l links) {
	strangers, direct := 0, true
	if ts.at(first-1).is(filler) || ts[first].is(filler) {
		strangers = maxStrangers
	}
	for i := first - 1; i >= max(0, first-maxLink) && !endsSentence(ts[i+1].gap); i-- {
		switch t, next := ts[i], ts[i+1]; {
		case t.is(peerWord) && direct:
			return links{toPeer: true, toError: l.toError}
		case t.is(verb):
			// One listens for something that is elsewhere, and binds to a directory to log in.
			l.toVerb, l.toPeer = direct || next.text != "for", ts.at(i-1).text == "ldap"
			l.toError = l.toError || next.text == "failed" || ts.isNegated(i)
			return l
		case t.is(filler):
			l.toError = l.toError || direct && t.is(errorWord|failWord) && !isLevel(t)
			l.toServer = l.toServer || t.text == "server" && (next.text == "on" || next.text == "at")
		case ts.isAside(i):
		case i == first-1 && t.kind == wordToken && strings.HasSuffix(next.gap, "/"):
			// This is a scheme, or the name in Java's "name/address".
			i = ts.nameStart(i)
		case strangers > 0 && t.kind == wordToken && !strings.ContainsAny(next.gap, `,:'"`):
			strangers, direct = strangers-1, false
		default:
			return l
		}
	}
	return l
}

// isNegated reports whether a verb ends a phrase such as "cannot bind" or "failed to open a listening".
func (ts tokens) isNegated(verbAt int) bool {
	for i := verbAt - 1; ts.at(i).is(filler|verb) && !strings.ContainsAny(ts[i+1].gap, ":,."); i-- {
		if ts[i].is(failWord) || ts[i].text == "not" {
			return true
		}
	}
	return false
}

// isAside accepts what a link passes over though it is no word: an address, a descriptor or an errno.
func (ts tokens) isAside(i int) bool {
	return ts[i].kind == hostToken || ts[i].kind == numberToken && ts[i].gap != ":"
}

func isLevel(t token) bool { return t.text == "error" || t.text == "fatal" }

func endsSentence(gap string) bool { return strings.Contains(gap, ". ") }
