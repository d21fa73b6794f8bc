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

	"github.com/portdrift/portdrift/internal/charset"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
)

const (
	maxBinds = 16
	// A longer line is read in pieces that overlap by more than the length of an error.
	maxLine, lineOverlap = 64 << 10, 1 << 10
)

var errNothing = errors.New("the log holds no bind error and no FailedScheduling message")

// ParseLog reads a log to its end, in constant memory. The target is its first 16 distinct failed
// binds, or else its last FailedScheduling message.
func ParseLog(r io.Reader) (Target, error) {
	lines := bufio.NewScanner(charset.Decode(r))
	lines.Buffer(nil, 2*maxLine)
	lines.Split(splitLines)
	var found findings
	for lines.Scan() {
		found.read(lines.Text())
	}
	switch {
	case lines.Err() != nil:
		return Target{}, fmt.Errorf("reading the log: %w", lines.Err())
	case len(found.binds) > 0:
		return Target{Binds: found.binds, Pasted: true, Denied: !found.undenied}, nil
	case found.scheduling != nil:
		return Target{Scheduling: found.scheduling, Pasted: true}, nil
	case found.failed:
		return Target{}, fmt.Errorf("%w: ask about the pod that printed it, with `portdrift why pod/NAME`", ErrNoPort)
	}
	return Target{}, errNothing
}

func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if len(data) >= maxLine && bytes.IndexByte(data[:maxLine], '\n') < 0 {
		// Cutting at a space never halves a port number.
		end := maxLine - lineOverlap + max(0, bytes.LastIndexByte(data[maxLine-lineOverlap:maxLine], ' '))
		return end - lineOverlap, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// findings is what a log has shown so far.
type findings struct {
	binds  []port.Bind
	failed bool
	// undenied means that one of the binds failed for another reason than permission.
	undenied   bool
	scheduling *query.Scheduling
	// folded is a scheduling message that may go on in the next line, as in `kubectl get -o yaml`.
	folded string
}

var (
	colour = regexp.MustCompile("\x1b\\[[0-9;]*m")
	// unescape undoes any depth of JSON quoting, as far as error texts need it.
	unescape = regexp.MustCompile(`\\+(?:u00[0-7][0-9a-fA-F]|["'/nrt])`)
)

func (f *findings) read(line string) {
	if f.folded != "" && indent(line) > indent(f.folded) && len(f.folded) < maxLine/8 {
		line = f.folded + line
	}
	f.folded = ""
	if !mayMatter(strings.ToLower(line)) {
		return
	}
	plain := colour.ReplaceAllString(unescape.ReplaceAllStringFunc(line, unescaped), "")
	for part := range strings.Lines(plain) {
		lower := strings.ToLower(part)
		binds, failed := parseBinds(lower)
		f.failed = f.failed || failed
		f.undenied = f.undenied || len(binds) > 0 && !deniedText.MatchString(lower)
		for _, bind := range binds {
			if len(f.binds) < maxBinds && !slices.Contains(f.binds, bind) {
				f.binds = append(f.binds, bind)
			}
		}
		// An autoscaler's notice repeats the reasons without the total, for nodes that do not exist.
		if s, ok := query.ParseScheduling(part); ok && (f.scheduling == nil || !strings.Contains(part, "trigger scale-up")) {
			f.scheduling, f.folded = s, line
		}
	}
}

// mayMatter spares most lines of a log the regular expressions.
func mayMatter(line string) bool {
	return slices.ContainsFunc([]string{
		"bind", "listen", "in use", "addrinuse", "allocated", "only one usage",
		"nodes are available", "nodes available", "node(s)", "predicate", "free ports",
	}, func(word string) bool { return strings.Contains(line, word) })
}

func indent(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

func unescaped(escape string) string {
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
