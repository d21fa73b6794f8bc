package manifest

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// converter writes YAML as the JSON that kubectl would send for it.
type converter struct {
	out []byte
	// allowance is charged for each node visited, since aliases visit some many times.
	allowance *int
	lineOf    func(int) int
	// lenient lets a key repeat below the top level, in a kind that is going to be skipped.
	lenient bool
}

// splitItems parts a document's items from the rest of it, which is nil for a bare sequence.
func splitItems(root *yaml.Node) (items []*yaml.Node, rest *yaml.Node) {
	if root.Kind == yaml.SequenceNode {
		return root.Content, nil
	}
	if value := member(root, "items"); value != nil && value.Kind == yaml.SequenceNode {
		items = value.Content
		*value = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	return items, root
}

func member(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// convert returns JSON that is valid until the next call.
func (c *converter) convert(node *yaml.Node) ([]byte, error) {
	kind := member(node, "kind")
	c.lenient = kind != nil && kind.Kind == yaml.ScalarNode && !bearsOnPorts(kind.Value)
	c.out = c.out[:0]
	err := c.value(node, 0)
	return c.out, err
}

func (c *converter) visit(node *yaml.Node, depth int) (*yaml.Node, error) {
	target := node
	if node.Kind == yaml.AliasNode {
		target = node.Alias
	}
	switch *c.allowance -= len(target.Value) + 4; {
	case *c.allowance < 0, len(c.out) > 2*maxObject:
		return nil, errAliases
	case depth > maxDepth:
		return nil, fmt.Errorf("line %d: %w", c.lineOf(node.Line), errDepth)
	}
	return target, nil
}

func (c *converter) value(node *yaml.Node, depth int) error {
	node, err := c.visit(node, depth)
	if err != nil {
		return err
	}
	switch node.Kind {
	case yaml.MappingNode:
		c.out = append(c.out, '{')
		err = c.members(node, depth, nil)
		c.out = closeWith(c.out, '}')
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for _, element := range node.Content {
			if err := c.value(element, depth+1); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
		c.out = closeWith(c.out, ']')
	default:
		c.out = appendScalar(c.out, node)
	}
	return err
}

// members writes a mapping's own members and then those that it merges in with "<<". In a mapping
// that is itself being merged, taken holds the keys that have been written already.
func (c *converter) members(mapping *yaml.Node, depth int, taken map[string]bool) error {
	own := map[string]*yaml.Node{}
	var merged []*yaml.Node
	for i := 0; i < len(mapping.Content); i += 2 {
		key, err := c.key(mapping.Content[i], depth)
		if err != nil {
			return err
		}
		value := mapping.Content[i+1]
		switch earlier := own[key.Value]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case earlier != nil:
			if err := c.repeated(key, earlier, value, depth); err != nil {
				return err
			}
		case !taken[key.Value]:
			own[key.Value] = value
			c.out = append(appendString(c.out, key.Value), ':')
			if err := c.value(value, depth+1); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
	}
	if taken == nil && len(merged) > 0 {
		taken = map[string]bool{}
	}
	if taken != nil {
		for key := range own {
			taken[key] = true
		}
	}
	return c.merge(merged, depth+1, taken)
}

func (c *converter) merge(mappings []*yaml.Node, depth int, taken map[string]bool) error {
	for _, node := range mappings {
		mapping, err := c.visit(node, depth)
		if err != nil {
			return err
		}
		if mapping.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: << can merge only mappings", c.lineOf(node.Line))
		}
		if err := c.members(mapping, depth, taken); err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) key(node *yaml.Node, depth int) (*yaml.Node, error) {
	key, err := c.visit(node, depth)
	if err != nil {
		return nil, err
	}
	first, _ := utf8.DecodeRuneInString(key.Value)
	switch {
	case key.Kind == yaml.MappingNode:
		// To YAML, {{ .Values.port }} is a mapping whose key is a mapping.
		return nil, templateError(c.lineOf(node.Line))
	case key.Kind != yaml.ScalarNode:
		return nil, fmt.Errorf("line %d: a key is a list", c.lineOf(node.Line))
	case key.Style == 0 && (unicode.IsSpace(first) || unicode.Is(unicode.Cf, first)):
		return nil, fmt.Errorf("line %d: the indentation holds %U, where YAML takes only plain spaces", c.lineOf(node.Line), first)
	}
	return key, nil
}

// repeated lets a key repeat where nothing is in doubt: charts often give one label twice.
func (c *converter) repeated(key, earlier, later *yaml.Node, depth int) error {
	same := earlier.Kind == yaml.ScalarNode && later.Kind == yaml.ScalarNode && earlier.Value == later.Value
	if same || c.lenient && depth > 0 {
		return nil
	}
	hint := "is indentation or a dash missing?"
	if depth == 0 {
		hint = "is indentation or a --- missing?"
	}
	return fmt.Errorf("line %d: duplicate key %q: %s", c.lineOf(key.Line), key.Value, hint)
}

func appendScalar(out []byte, node *yaml.Node) []byte {
	switch node.Tag {
	case "!!null":
		return append(out, "null"...)
	case "!!bool":
		return strconv.AppendBool(out, strings.EqualFold(node.Value, "true"))
	case "!!int", "!!float":
		digits := strings.ReplaceAll(node.Value, "_", "")
		if number, err := strconv.ParseInt(digits, 0, 64); err == nil {
			return strconv.AppendInt(out, number, 10)
		}
		if number, err := strconv.ParseFloat(digits, 64); err == nil && !math.IsInf(number, 0) && !math.IsNaN(number) {
			return strconv.AppendFloat(out, number, 'f', -1, 64)
		}
	}
	if node.Style == 0 {
		// kubectl reads YAML 1.1.
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return append(out, "true"...)
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return append(out, "false"...)
		}
	}
	return appendString(out, node.Value)
}
