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
