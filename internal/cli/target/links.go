package target

import "strings"

const (
	// maxLink is the most tokens between an address and a word that speaks of it.
	maxLink = 14
	// maxStrangers is the most unknown words in "bind the metrics exporter to".
	maxStrangers = 3
)

// links is what the words around a mention say of it.
type links struct {
	// toVerb means that it is the object of "bind" or "listen", and toError that it is the subject of the error.
	toVerb, toError bool
	// toServer means that it follows "server on" or "server at".
	toServer bool
	// toPeer means that it is the other end of a connection.
	toPeer bool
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
		case strangers > 0 && t.kind == wordToken && !t.is(trafficWord) && !strings.ContainsAny(next.gap, `,:'"`):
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
