package target

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
)

const (
	maxBinds = 16
	// A longer line is read in pieces that overlap by more than the length of an error.
	maxLine, lineOverlap = 64 << 10, 1 << 10
)

var errNoMessage = errors.New("the log holds no bind error and no FailedScheduling message")

// ParseLog reads a log to its end, in constant memory. The target is its first 16 distinct failed
// binds, or else its last FailedScheduling message.
func ParseLog(r io.Reader) (Target, error) {
	var found logParser
	if err := eachLine(r, found.parseLine); err != nil {
		return Target{}, fmt.Errorf("reading the log: %w", err)
	}
	return found.target()
}

func eachLine(r io.Reader, visit func(string)) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	lines.Buffer(nil, 2*maxLine)
	lines.Split(splitLines)
	for lines.Scan() {
		visit(lines.Text())
	}
	return lines.Err()
}

func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if len(data) >= maxLine && bytes.IndexByte(data[:maxLine], '\n') < 0 {
		// The line is cut at a space, so that no port number is split.
		end := maxLine - lineOverlap + max(0, bytes.LastIndexByte(data[maxLine-lineOverlap:maxLine], ' '))
		return end - lineOverlap, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// logParser collects the errors in the lines of a log.
type logParser struct {
	binds []port.Bind
	// bindFailed means that there was a bind error, with or without a port.
	bindFailed bool
	// otherCause means that one of the binds failed for a reason other than permission.
	otherCause bool
	// scheduling is the last line with a scheduling message.
	scheduling string
	// folded is a scheduling message that may go on in the next line, as in `kubectl get -o yaml`.
	folded  string
	repeats repeats
}

func (p *logParser) target() (Target, error) {
	switch {
	case len(p.binds) > 0:
		return Target{Binds: p.binds, Pasted: true, Denied: !p.otherCause}, nil
	case p.scheduling != "":
		scheduling, _ := query.ParseScheduling(p.scheduling)
		return Target{Scheduling: scheduling, Pasted: true}, nil
	case p.bindFailed:
		return Target{Portless: true, Pasted: true}, nil
	}
	return Target{}, errNoMessage
}

func (p *logParser) parseLine(line string) {
	if p.folded != "" && indent(line) > indent(p.folded) && len(p.folded) < maxLine/8 {
		line = p.folded + line
	}
	p.folded = ""
	lower := strings.ToLower(line)
	// Once the binds are settled, no line can change the target.
	if !hasKeyword(lower) || len(p.binds) == maxBinds && p.otherCause {
		return
	}
	for part := range strings.Lines(plainText(line)) {
		lowerPart := lower
		if part != line {
			lowerPart = strings.ToLower(part)
		}
		mayBind, maySchedule := mayBeBindError(lowerPart), mayBeScheduling(part)
		if !mayBind && !maySchedule {
			continue
		}
		found := p.repeats.parseOnce(part, lowerPart, func() (found parsed) {
			if mayBind {
				found.addresses = p.addBinds(lowerPart)
			}
			if maySchedule {
				_, found.scheduling = query.ParseScheduling(part)
			}
			return found
		})
		// An autoscaler's notice repeats the reasons without the total, for nodes that do not exist.
		if found.scheduling && (p.scheduling == "" || !strings.Contains(part, "trigger scale-up")) {
			p.scheduling, p.folded = part, line
		}
	}
}

// addBinds takes the failed binds of a lower-case line, and returns where it names them.
func (p *logParser) addBinds(line string) []span {
	binds, addresses, failed := parseBinds(line)
	p.bindFailed = p.bindFailed || failed
	p.otherCause = p.otherCause || len(binds) > 0 && !deniedText.MatchString(line)
	for _, bind := range binds {
		if len(p.binds) < maxBinds && !slices.Contains(p.binds, bind) {
			p.binds = append(p.binds, bind)
		}
	}
	return addresses
}

func indent(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
