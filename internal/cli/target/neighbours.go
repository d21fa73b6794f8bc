package target

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
)

const (
	// maxDistance is the most lines between an error and its port. The lines of a stack trace do not count.
	maxDistance = 5
	// maxTrace is the most lines of any kind between them, and maxNeighbour the length of the longest that is read.
	maxTrace, maxNeighbour = 256, 2 << 10
)

// rank is how well a line near an error tells its port.
type rank uint8

const (
	unrelated rank = iota
	// startsLater is a line after the error that was perhaps written before it, to another stream.
	startsLater
	// runs is "listening on", which some programs say before they bind and others after.
	runs
	starts
	// explains is a line that is part of the error: its context, its fields or a hint.
	explains
)

// hint is the port or path that a line near an error names.
type hint struct {
	rank     rank
	bind     port.Bind
	unixPath string
}

// neighbours finds the port of an error that names none in the lines around it.
type neighbours struct {
	// recent is a ring of the lines since the last error, which are read only if another one follows.
	recent [maxTrace]string
	count  int
	// waiting is the error whose port may still follow, and errorLine its line in lower case.
	waiting   failure
	errorLine string
	best      hint
	// distance counts the lines since.
	distance int
}

func (n *neighbours) reset() { n.count, n.distance, n.waiting, n.best = 0, 0, failure{}, hint{} }

// add takes a line that is no error, and reports whether the waiting error can get no better hint.
func (n *neighbours) add(line string) (done bool) {
	if len(line) > maxNeighbour {
		line = "..."
	}
	n.recent[n.count%maxTrace] = line
	n.count++
	if !n.waiting.failed {
		return false
	}
	for _, near := range n.read(line) {
		if !near.inTrace {
			n.distance++
		}
		if h := near.hint(n.waiting, true); h.rank > n.best.rank && n.distance <= maxDistance {
			n.best = h
		}
	}
	return n.distance >= maxDistance || n.count >= maxTrace || n.best.rank == explains
}

// await takes an error with no port. It returns the one that was waiting, unless the two are the same.
func (n *neighbours) await(f failure, lower string) (settled failure) {
	n.errorLine = lower
	if before := n.lookBack(f); before.rank > unrelated || !n.waiting.failed {
		settled = n.settle()
		n.waiting, n.best = f, before
	}
	n.waiting.cause = max(n.waiting.cause, f.cause)
	n.count, n.distance = 0, 0
	return settled
}

func (n *neighbours) lookBack(f failure) (best hint) {
	distance, served, ambiguous := 0, false, false
	for i := n.count - 1; i >= max(0, n.count-maxTrace) && distance < maxDistance; i-- {
		for _, near := range slices.Backward(n.read(n.recent[i%maxTrace])) {
			if !near.inTrace {
				distance++
			}
			switch h := near.hint(f, false); {
			case distance > maxDistance, h.rank == runs && served:
			case h.rank > best.rank:
				best, ambiguous = h, false
			case h.rank == runs && best.rank == runs && h.bind.Port != best.bind.Port:
				ambiguous = true
			}
			// A server that has had a request did bind its port.
			served = served || containsAny(near.lower, "get /", "post /", "accepted ")
		}
	}
	if ambiguous {
		return hint{}
	}
	return best
}

// settle returns the waiting error, with the best port or path that was found for it.
func (n *neighbours) settle() failure {
	f, h := n.waiting, n.best
	n.waiting, n.best = failure{}, hint{}
	f.unixPath = h.unixPath
	if bind := h.bind; bind.Port != 0 {
		if f.partial.Addr.IsValid() {
			bind.Addr, bind.Device = f.partial.Addr, f.partial.Device
		}
		bind.Protocol = cmp.Or(f.partial.Protocol, bind.Protocol)
		f.binds = []port.Bind{bind}
	}
	return f
}

// neighbour is a line near an error, without its prefix.
type neighbour struct {
	line, lower string
	inTrace     bool
}

// read gives the parts of a line that the writer of the error wrote.
func (n *neighbours) read(line string) (parts []neighbour) {
	for part := range strings.Lines(plainText(line)) {
		// A frame of Java, Node or .NET has no port.
		if containsAny(part, "\tat ", "   at ") || strings.HasPrefix(part, " at ") || endsJSONString(part) {
			continue
		}
		writer, lower := cutPrefix(lowerASCII(part))
		if wanted, _ := cutPrefix(n.errorLine); writer != wanted && writer != "" && wanted != "" {
			continue
		}
		inTrace := strings.TrimSpace(lower) == "" ||
			startsWithAny(lower, " ", "\t", "traceback ", "during handling ", "the above exception ", "caused by")
		parts = append(parts, neighbour{part[len(part)-len(lower):], lower, inTrace})
	}
	return parts
}

// hint reads a line before or after an error.
func (near neighbour) hint(f failure, after bool) hint {
	ts := tokenize(near.lower)
	mentions := ts.bestMentions()
	if len(mentions) == 0 {
		return hint{}
	}
	m := mentions[0]
	h := hint{rank: ts.rankOf(m, near.inTrace, after)}
	if last := ts[m.last]; last.kind == pathToken {
		h.unixPath = unixPath(near.line[last.from:last.to])
		return h
	}
	h.bind, _ = ts.bindOf(m, near.lower)
	isOther := func(other mention) bool { return ts[other.last].text != ts[m.last].text }
	if h.bind.Port == 0 || f.onUnix || !ts.isOwn(m, h.bind.Addr) || slices.ContainsFunc(mentions, isOther) {
		return hint{}
	}
	return h
}

// isOwn reports whether a mention is of where the program listens, and not of what it connects to.
func (ts tokens) isOwn(m mention, addr netip.Addr) bool {
	first, before := ts[m.first], ts.at(m.first-1)
	switch {
	case first.kind == wordToken && isPortWord(first.text):
		// "REDIS_PORT" is that of something else.
		isQualified := !before.is(filler|verb) && slices.Contains([]string{"_", ".", "-"}, first.gap)
		return !isQualified && (m.toVerb || m.toServer || !addr.IsGlobalUnicast())
	case m.toVerb, m.toServer, addr.IsUnspecified(), m.first == m.last, endsInAny(first.gap, `("`, `('`):
		return true
	case first.is(filler) && !strings.HasSuffix(first.gap, "//"):
		return true
	}
	return before.text == "on" || before.is(filler) && (addr.IsLoopback() || ts.at(m.first-2).text == "on")
}

// rankOf judges a line by what its words say that it is about.
func (ts tokens) rankOf(m mention, inTrace, after bool) rank {
	var all role
	onlyFiller := true
	for _, t := range ts {
		if t.kind != wordToken || isDigit(t.text[0]) {
			continue
		}
		if !isLevel(t) {
			all |= t.role
		}
		if strings.HasSuffix(t.text, "server") && inTrace {
			all |= startWord
		}
		onlyFiller = onlyFiller && (t.is(filler) || t.text == "using")
	}
	isField := onlyFiller && ts[m.last].kind == numberToken
	says := func(roles role) bool { return all&roles != 0 }
	switch {
	case says(trafficWord), after && says(retryWord) && !says(failWord):
		return unrelated
	case says(failWord|holderWord) && (says(startWord|runWord|verb) || isPortWord(ts[m.first].text)),
		inTrace && says(startWord) && !says(sideWord) && !after,
		isField && after:
		return explains
	case after && says(startWord) && !says(sideWord):
		return startsLater
	case after:
		return unrelated
	case says(startWord) && !says(runWord):
		return starts
	case says(runWord) && !says(sideWord), isField && !inTrace:
		return runs
	}
	return unrelated
}
