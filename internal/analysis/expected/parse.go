package expected

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// File is what a file holds: the entries that are in force, and those that are bad.
type File struct {
	List    List
	Invalid []report.ExpectedEntry
}

// Parse reads a YAML list of entries, bare or under the key "expected". A bad entry goes to
// File.Invalid and leaves the others in force. The error is for a file that cannot be split into entries.
func Parse(data []byte) (file File, err error) {
	data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return File{}, err
	}
	nodes, err := entriesOf(data)
	if err != nil {
		return parseEachItem(data, err)
	}
	for _, node := range nodes {
		file.add(node)
	}
	return file, nil
}

var (
	// firstItem matches what may come before a list, and captures the indented dash of its first item.
	firstItem   = regexp.MustCompile(`^(?:(?:---|expected:)?\s*(?:#.*)?\n)*( *-)\s`)
	errNotAList = errors.New("not a list of entries")
)

// parseEachItem reads each item of a list by itself, since a syntax error in one fails the whole document.
func parseEachItem(data []byte, documentErr error) (file File, err error) {
	match := firstItem.FindSubmatchIndex(data)
	if match == nil {
		return File{}, documentErr
	}
	list, dash := data[match[2]:], string(data[match[2]:match[3]])
	starts := regexp.MustCompile(`(?m)^`+dash+`\s`).FindAllIndex(list, -1)
	for i, start := range starts {
		end := len(list)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		if nodes, err := entriesOf(list[start[0]:end]); err != nil || len(nodes) != 1 {
			file.reject("", cmp.Or(err, errNotAList))
		} else {
			file.add(nodes[0])
		}
	}
	if len(file.Invalid) == 0 {
		return File{}, documentErr
	}
	return file, nil
}

func entriesOf(data []byte) ([]*yaml.Node, error) {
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
		return nil, fmt.Errorf("line %d: %w", root.Line, errNotAList)
	}
	return root.Content, nil
}

func (f *File) nextPosition() int { return len(f.List) + len(f.Invalid) + 1 }

func (f *File) add(node *yaml.Node) {
	entry := Entry{Position: f.nextPosition()}
	if err := entry.read(node); err != nil {
		f.reject(entry.Reason, err)
	} else {
		f.List = append(f.List, entry)
	}
}

func (f *File) reject(reason string, err error) {
	invalid := report.ExpectedEntry{Position: f.nextPosition(), Reason: reason, Error: text.Line(err.Error())}
	f.Invalid = append(f.Invalid, invalid)
}

func (e *Entry) read(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode || node.Kind == yaml.SequenceNode {
		return errors.New("it has no fields, such as reason and ports")
	}
	// The reason is read first, so that an invalid entry can be reported by it.
	var named struct{ Reason string }
	_ = node.Decode(&named) // The next call reports the same error.
	e.Reason = named.Reason
	if err := node.Decode(e); err != nil {
		return err
	}
	// A misspelt or empty field would widen the entry, and so hide drift.
	if err := checkFields[Entry](node); err != nil {
		return err
	}
	if strings.TrimSpace(e.Reason) == "" {
		return errors.New("it has no reason")
	}
	for _, kind := range e.Kinds {
		if !slices.Contains(drift.Kinds(), kind) {
			return fmt.Errorf("kind %q is not one of %v", kind, drift.Kinds())
		}
	}
	for _, owner := range append([]Owner{e.Owner}, e.With...) {
		if owner.Kind != "" && !slices.Contains(report.OwnerKinds(), owner.Kind) {
			return fmt.Errorf("owner kind %q is not one of %v", owner.Kind, report.OwnerKinds())
		}
		if owner.Workload != "" && !strings.Contains(owner.Workload, "/") {
			return fmt.Errorf("workload %q is not of the form Kind/name", owner.Workload)
		}
	}
	if len(e.With) > 0 && (e.Owner == Owner{} || slices.Contains(e.With, Owner{})) {
		return errors.New(`"with" needs an owner, and a field in each of its own`)
	}
	if e.Severity != "" && e.Severity.Rank() < report.Warning.Rank() {
		return fmt.Errorf("severity %q is not warning or critical", e.Severity)
	}
	if _, err := e.Address.block(); err != nil && e.Address != "" && e.Address != NodeAddress {
		return fmt.Errorf("address %q is not an IP address, a CIDR block or %q", e.Address, NodeAddress)
	}
	var err error
	if e.Protocol != "" {
		e.Protocol, err = port.ParseProtocol(string(e.Protocol))
	}
	return err
}

// checkFields refuses a field that is empty, or that T does not have.
func checkFields[T Entry | Owner](node *yaml.Node) error {
	var fields struct {
		Known   T                    `yaml:",inline"`
		Unknown map[string]yaml.Node `yaml:",inline"`
	}
	var values map[string]yaml.Node
	if err := cmp.Or(node.Decode(&fields), node.Decode(&values)); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if _, unknown := fields.Unknown[name]; unknown {
			return fmt.Errorf("unknown field %q", name)
		}
		value := values[name]
		if err := checkValue(name, cmp.Or(value.Alias, &value)); err != nil {
			return err
		}
	}
	return nil
}

func checkValue(name string, value *yaml.Node) error {
	isNull := func(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
	switch {
	case isNull(value), value.Value == "" && len(value.Content) == 0:
		return fmt.Errorf("field %q is empty", name)
	case value.Kind == yaml.SequenceNode && slices.ContainsFunc(value.Content, isNull):
		return fmt.Errorf("field %q has an empty item", name)
	case name == "owner":
		return checkFields[Owner](value)
	case name == "with":
		for _, owner := range value.Content {
			if err := checkFields[Owner](owner); err != nil {
				return err
			}
		}
	}
	return nil
}
