package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parse reads the items gathered so far and, if the document has ended, the rest of it.
func (d *yamlDocument) parse(ended bool) error {
	if !d.begun {
		return nil
	}
	text, borrowed := d.withAnchors()
	// lineOf turns a line of text into one of the source.
	lineOf := func(line int) int {
		if d.head > 0 && line > d.headLines {
			line += d.parsedLines - min(1, len(borrowed))
		}
		return d.firstLine + line - 1
	}
	root, err := parseTree(text)
	if err != nil {
		return explainSyntax(err, text, lineOf)
	}
	c := converter{allowance: &d.allowance, lineOf: lineOf}
	items, rest := splitItems(root)
	if len(borrowed) > 0 && len(items) > 0 {
		for i, standIn := range items[0].Content {
			*standIn = *borrowed[i]
		}
		items = items[1:]
	}
	for _, item := range items {
		raw, err := c.convert(item)
		if err == nil {
			err = d.item(raw)
		}
		if err != nil {
			return err
		}
	}
	if !ended {
		d.keepAnchors(items)
		return nil
	}
	if rest == nil {
		return d.finish(nil)
	}
	raw, err := c.convert(rest)
	if err != nil {
		return err
	}
	return d.finish(raw)
}

func parseTree(text []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var tree yaml.Node
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	// The parser stops without complaint at a line that is indented less than the first.
	switch err := decoder.Decode(new(yaml.Node)); {
	case err == nil:
		return nil, errors.New("a document begins after a line break that is neither LF nor CR")
	case !errors.Is(err, io.EOF):
		return nil, err
	}
	return tree.Content[0], nil
}

var aliasText = regexp.MustCompile(`\*[\w-]+`)

// withAnchors puts in a first item that declares the anchors which this batch borrows from earlier
// ones. Its members stand in for them until the batch is parsed.
func (d *yamlDocument) withAnchors() (text []byte, borrowed []*yaml.Node) {
	if len(d.anchors) == 0 {
		return d.text, nil
	}
	item, declared := strings.Repeat(" ", d.itemIndent)+"- [", map[string]bool{}
	var members []byte
	for _, alias := range aliasText.FindAll(d.text[d.head:], -1) {
		if name := string(alias[1:]); d.anchors[name] != nil && !declared[name] {
			declared[name] = true
			members = fmt.Appendf(members, "&%s 0,", name)
			borrowed = append(borrowed, d.anchors[name])
		}
	}
	if len(borrowed) == 0 {
		return d.text, nil
	}
	return slices.Concat(d.text[:d.head], []byte(item), members, []byte("]\n"), d.text[d.head:]), borrowed
}

func (d *yamlDocument) keepAnchors(nodes []*yaml.Node) {
	for _, node := range nodes {
		if node.Anchor != "" {
			if d.anchors == nil {
				d.anchors = map[string]*yaml.Node{}
			}
			d.anchors[node.Anchor] = node
		}
		d.keepAnchors(node.Content)
	}
}

var (
	syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	// action is a template's braces outside quotes and comments.
	action = regexp.MustCompile(`(?m)^[^"'#\n]*\{\{`)
	tabbed = regexp.MustCompile(`(?m)^ *\t`)
)

func templateError(line int) error {
	return fmt.Errorf("line %d: %w", line, errTemplate)
}

var errTemplate = errors.New("{{ }} is an unrendered template: render it first, as with `helm template`")

func explainSyntax(err error, text []byte, lineOf func(int) int) error {
	lineAt := func(match []int) int { return lineOf(1 + bytes.Count(text[:match[0]], []byte{'\n'})) }
	parts := syntaxError.FindStringSubmatch(err.Error())
	cause := parts[2]
	if strings.Contains(cause, "exceeded max depth") {
		return errDepth
	}
	for _, match := range action.FindAllIndex(text, 1000) {
		if !inBlockScalar(text[:match[0]], text[match[0]:match[1]]) {
			return templateError(lineAt(match))
		}
	}
	if match := tabbed.FindIndex(text); match != nil && (strings.Contains(cause, "tab") || strings.Contains(cause, "cannot start any token")) {
		return fmt.Errorf("line %d: a tab is used for indentation, where YAML takes only spaces", lineAt(match))
	}
	if strings.Contains(cause, "did not find expected") || strings.Contains(cause, "not allowed in this context") {
		cause += " (check the indentation from here on)"
	}
	line, _ := strconv.Atoi(parts[1])
	return fmt.Errorf("line %d: bad YAML: %s", lineOf(max(1, line)), cause)
}

var blockScalar = regexp.MustCompile(`[:-] +[|>][-+\d]*\s*$`)

// inBlockScalar reports whether a line is part of embedded text, such as alert rules in a
// ConfigMap, where braces are no fault. It looks back a bounded way.
func inBlockScalar(before, line []byte) bool {
	indentOf := func(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }
	before = before[max(0, len(before)-16<<10):]
	for indent := indentOf(line); indent > 0 && len(before) > 0; {
		start := bytes.LastIndexByte(before[:len(before)-1], '\n') + 1
		before, line = before[:start], before[start:]
		if indentOf(line) < indent && len(bytes.TrimSpace(line)) > 0 {
			if blockScalar.Match(line) {
				return true
			}
			indent = indentOf(line)
		}
	}
	return false
}
