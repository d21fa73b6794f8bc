package target

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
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
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	lines.Buffer(nil, 2*maxLine)
	lines.Split(splitLines)
	var found logParser
	for lines.Scan() {
		found.parseLine(lines.Text())
	}
	switch {
	case lines.Err() != nil:
		return Target{}, fmt.Errorf("reading the log: %w", lines.Err())
	case len(found.binds) > 0:
		return Target{Binds: found.binds, Pasted: true, Denied: !found.otherCause}, nil
	case found.scheduling != nil:
		return Target{Scheduling: found.scheduling, Pasted: true}, nil
	case found.bindFailed:
		return Target{}, fmt.Errorf("%w: ask about the pod that printed it, with `portdrift why pod/NAME`", ErrNoPort)
	}
	return Target{}, errNoMessage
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
	scheduling *query.Scheduling
	// folded is a scheduling message that may go on in the next line, as in `kubectl get -o yaml`.
	folded string
}

var (
	colour = regexp.MustCompile("\x1b\\[[0-9;]*m")
	// dockerHeader precedes each line from Docker's API: the stream's number, three zeros and a length.
	// The length's last byte may be a letter, which would join the first word.
	dockerHeader = regexp.MustCompile(`(?s)[\x01\x02]\x00{4}.{3}`)
	// jsonEscape matches the escapes that occur in error messages, at any depth of JSON quoting.
	jsonEscape = regexp.MustCompile(`\\+(?:u00[0-7][0-9a-fA-F]|["'/nrt])`)
)

func (p *logParser) parseLine(line string) {
	if p.folded != "" && indent(line) > indent(p.folded) && len(p.folded) < maxLine/8 {
		line = p.folded + line
	}
	p.folded = ""
	if !hasKeyword(strings.ToLower(line)) {
		return
	}
	plain := dockerHeader.ReplaceAllString(line, "")
	plain = colour.ReplaceAllString(jsonEscape.ReplaceAllStringFunc(plain, unescape), "")
	for part := range strings.Lines(plain) {
		lower := strings.ToLower(part)
		binds, failed := parseBinds(lower)
		p.bindFailed = p.bindFailed || failed
		p.otherCause = p.otherCause || len(binds) > 0 && !deniedText.MatchString(lower)
		for _, bind := range binds {
			if len(p.binds) < maxBinds && !slices.Contains(p.binds, bind) {
				p.binds = append(p.binds, bind)
			}
		}
		// An autoscaler's notice repeats the reasons without the total, for nodes that do not exist.
		scheduling, ok := query.ParseScheduling(part)
		if ok && (p.scheduling == nil || !strings.Contains(part, "trigger scale-up")) {
			p.scheduling = scheduling
			p.folded = line
		}
	}
}

// hasKeyword is a cheap filter, so that the regular expressions run on few lines.
func hasKeyword(line string) bool {
	return slices.ContainsFunc([]string{
		"bind", "listen", "in use", "addrinuse", "allocated", "only one usage",
		"nodes are available", "nodes available", "node(s)", "predicate", "free ports",
	}, func(word string) bool { return strings.Contains(line, word) })
}

func indent(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

func unescape(escape string) string {
	switch escape = strings.TrimLeft(escape, `\`); escape[0] {
	case 'n':
		return "\n"
	case 'r', 't':
		return " "
	case 'u':
		code, _ := hex.DecodeString(escape[3:])
		return string(code)
	}
	return escape
}
