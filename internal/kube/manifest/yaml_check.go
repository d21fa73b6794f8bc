package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/portdrift/portdrift/internal/model/object"
)

// check looks for the mistakes that kubectl's converter accepts, or refuses without naming a line.
func (d *yamlDocument) check() error {
	root, err := parse(d.text)
	if err != nil {
		return d.explainSyntax(err)
	}
	d.anchorSizes = map[*yaml.Node]int{}
	_, err = d.checkNode(root, true, false)
	return err
}

// parse reads a text that must be one whole document.
func parse(text []byte) (root *yaml.Node, err error) {
	var tree yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err = decoder.Decode(&tree); err == nil {
		// The parser stops without an error at a line that is indented less than the first.
		err = cmp.Or(decoder.Decode(new(yaml.Node)), errors.New("a line break is neither LF nor CR"))
	}
	if !errors.Is(err, io.EOF) || len(tree.Content) == 0 {
		return nil, err
	}
	return tree.Content[0], nil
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
	childInUnknownKind := inUnknownKind || node.Kind == yaml.MappingNode && isSkipped(node)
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
		if err := d.checkInvisible(key, value); err != nil {
			return err
		}
		switch {
		case key.Kind == yaml.MappingNode:
			// To YAML, {{ .Values.port }} is a mapping whose key is a mapping.
			return d.errorAt(key.Line, errTemplate)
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

// isSkipped reports whether the node is an object of an unknown kind that has no pod template.
func isSkipped(node *yaml.Node) bool {
	head := header{APIVersion: field(node, "apiVersion").Value, Kind: object.Kind(field(node, "kind").Value)}
	return head.unknown() && field(node, "spec", "template", "spec", "containers").IsZero()
}
