package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/portdrift/portdrift/internal/model/object"
)

// check looks for the mistakes that kubectl's converter accepts, or refuses without naming a line.
func (d *yamlDocument) check() error {
	var tree yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(d.text))
	err := decoder.Decode(&tree)
	if err == nil {
		// The parser stops without an error at a line that is indented less than the first.
		err = cmp.Or(decoder.Decode(new(yaml.Node)), errors.New("a line break is neither LF nor CR"))
	}
	if !errors.Is(err, io.EOF) || len(tree.Content) == 0 {
		return d.explainSyntax(err)
	}
	d.anchorSizes = map[*yaml.Node]int{}
	_, err = d.checkNode(tree.Content[0], true, false)
	return err
}

// checkNode checks every mapping under node, and returns the size of node with its aliases expanded.
func (d *yamlDocument) checkNode(node *yaml.Node, isRoot, inUnknownKind bool) (size int, err error) {
	if node.Kind == yaml.AliasNode {
		d.aliasBudget -= d.anchorSizes[node.Alias]
		if d.aliasBudget < 0 {
			return 0, errAliases
		}
		return d.anchorSizes[node.Alias], nil
	}
	size = nodeSize + len(node.Value)
	childInUnknownKind := inUnknownKind || headerOf(node).unknown()
	for _, child := range node.Content {
		childSize, err := d.checkNode(child, false, childInUnknownKind)
		if err != nil {
			return 0, err
		}
		size += childSize
	}
	if node.Anchor != "" {
		d.anchorSizes[node] = size
	}
	if node.Kind == yaml.MappingNode {
		err = d.checkKeys(node, isRoot, inUnknownKind)
	}
	return size, err
}

func (d *yamlDocument) checkKeys(mapping *yaml.Node, isRoot, inUnknownKind bool) error {
	values := map[string]*yaml.Node{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		earlier := values[key.Value]
		first, _ := utf8.DecodeRuneInString(key.Value)
		switch {
		case key.Kind == yaml.MappingNode:
			// To YAML, {{ .Values.port }} is a mapping whose key is a mapping.
			return d.errorAt(key.Line, errTemplate)
		case key.Style == 0 && isInvisible(first):
			return d.errorAt(key.Line, fmt.Errorf("the indentation holds %U, where YAML takes only plain spaces", first))
		case earlier == nil, key.Tag == "!!merge":
		case earlier.Kind == yaml.ScalarNode && value.Kind == yaml.ScalarNode && earlier.Value == value.Value:
			// Charts often give one label twice.
		case isRoot:
			return d.errorAt(key.Line, fmt.Errorf("duplicate key %q: is indentation or a --- missing?", key.Value))
		case !inUnknownKind && d.duplicate == nil:
			d.duplicate = d.errorAt(key.Line, fmt.Errorf("duplicate key %q: is indentation or a dash missing?", key.Value))
		}
		values[key.Value] = value
	}
	return nil
}

// isInvisible matches characters such as the no-break spaces in text that was copied from a web page.
func isInvisible(char rune) bool {
	return char > unicode.MaxASCII && unicode.In(char, unicode.White_Space, unicode.Cf)
}

func headerOf(node *yaml.Node) (head header) {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		switch value := node.Content[i+1]; node.Content[i].Value {
		case "apiVersion":
			head.APIVersion = cmp.Or(value.Alias, value).Value
		case "kind":
			head.Kind = object.Kind(cmp.Or(value.Alias, value).Value)
		}
	}
	return head
}
