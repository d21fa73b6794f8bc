package manifest

import (
	"bytes"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var (
	syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	// templateAction matches a template's braces outside quotes and comments.
	templateAction = regexp.MustCompile(`^[^"'#]*\{\{`)
	blockScalar    = regexp.MustCompile(`[:-] +[|>][-+\d]*\s*$`)
	tabIndent      = regexp.MustCompile(`^ *\t`)
)

// explainSyntax rewords an error of the YAML parser.
func (d *yamlDocument) explainSyntax(err error) error {
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	cause := parts[2]
	if at := findLine(d.text, templateAction); at > 0 {
		return d.errorAt(at, errTemplate)
	}
	switch {
	case strings.Contains(cause, "tab"), strings.Contains(cause, "cannot start any token"):
		if at := findLine(d.text, tabIndent); at > 0 {
			return d.errorAt(at, errors.New("a tab is used for indentation, where YAML takes only spaces"))
		}
	case strings.Contains(cause, "did not find expected"), strings.Contains(cause, "not allowed in this context"):
		cause += " (check the indentation from here on)"
	case bytes.IndexByte(d.text, 0) >= 0:
		cause += " (is it binary, or UTF-16 without a byte order mark?)"
	}
	return d.errorAt(max(1, line), errors.New("bad YAML: "+cause))
}

// findLine returns the number of the first line that matches, or 0. It skips block scalars, such as
// the alert rules in a ConfigMap, where braces and tabs are valid.
func findLine(text []byte, pattern *regexp.Regexp) int {
	number, blockIndent := 0, math.MaxInt
	for line := range bytes.Lines(text) {
		number++
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		switch {
		case indent > blockIndent, len(bytes.Trim(line, " \n")) == 0:
		case pattern.Match(line):
			return number
		case blockScalar.Match(line):
			blockIndent = indent
		default:
			blockIndent = math.MaxInt
		}
	}
	return 0
}
