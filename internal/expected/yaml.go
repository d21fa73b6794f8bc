package expected

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
)

// Ports is a port or a range, written 53 or "8000-8100".
type Ports port.Range

// UnmarshalYAML implements yaml.Unmarshaler.
func (p *Ports) UnmarshalYAML(node *yaml.Node) error {
	r, err := port.ParseRange(node.Value)
	*p = Ports(r)
	return err
}

// MarshalYAML implements yaml.Marshaler.
func (p Ports) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: port.Range(p).String()}, nil
}

// Write prints the list as the chart's value.
func (l List) Write(w io.Writer) error {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(map[string]List{"expected": l}), encoder.Close())
}

// Parse reads a YAML list of entries, bare or under the key "expected". One bad entry refuses all.
func Parse(data []byte) (List, error) {
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var next yaml.Node
	if err := decoder.Decode(&next); !errors.Is(err, io.EOF) && (err != nil || next.Content[0].Tag != "!!null") {
		return nil, errors.New("the file holds more than one YAML document")
	}
	root := document.Content[0]
	if root.Kind == yaml.MappingNode && len(root.Content) == 2 && root.Content[0].Value == "expected" {
		root = root.Content[1]
	}
	if root.Kind != yaml.SequenceNode && root.Tag != "!!null" {
		return nil, fmt.Errorf("line %d: not a list of entries", root.Line)
	}
	list := make(List, len(root.Content))
	for i, node := range root.Content {
		if err := list[i].read(node); err != nil {
			return nil, fmt.Errorf("entry %d (line %d): %s", i+1, node.Line, strings.Join(strings.Fields(err.Error()), " "))
		}
	}
	return list, nil
}

func (e *Entry) read(node *yaml.Node) error {
	if err := node.Decode(e); err != nil {
		return err
	}
	// A misspelt or empty field would widen the entry, and so hide drift.
	if err := checkFields(node, reflect.TypeFor[Entry]()); err != nil {
		return err
	}
	if strings.TrimSpace(e.Reason) == "" {
		return errors.New("it has no reason")
	}
	for _, kind := range e.Kinds {
		if !slices.Contains(report.Kinds(), kind) {
			return fmt.Errorf("kind %q is not one of %v", kind, report.Kinds())
		}
	}
	if e.Owner.Kind != "" && !slices.Contains(report.OwnerKinds(), e.Owner.Kind) {
		return fmt.Errorf("owner kind %q is not one of %v", e.Owner.Kind, report.OwnerKinds())
	}
	if e.Owner.Workload != "" && !strings.Contains(e.Owner.Workload, "/") {
		return fmt.Errorf("workload %q is not of the form Kind/name", e.Owner.Workload)
	}
	var err error
	if e.Protocol != "" {
		e.Protocol, err = port.ParseProtocol(string(e.Protocol))
	}
	return err
}

func checkFields(node *yaml.Node, of reflect.Type) error {
	var values map[string]yaml.Node
	if err := node.Decode(&values); err != nil {
		return err
	}
	fields := map[string]reflect.Type{}
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		fields[name] = field.Type
	}
	for name, value := range values {
		switch field, known := fields[name]; {
		case !known:
			return fmt.Errorf("unknown field %q", name)
		case value.Tag == "!!null", value.Value == "" && len(value.Content) == 0:
			return fmt.Errorf("field %q is empty", name)
		case field.Kind() == reflect.Struct:
			if err := checkFields(&value, field); err != nil {
				return err
			}
		}
	}
	return nil
}
