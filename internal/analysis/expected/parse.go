package expected

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// File is what a file holds: the entries that are in force, and those that are bad.
type File struct {
	List    List
	Invalid []report.ExpectedEntry
}

// Parse reads a YAML list of entries, bare or under the key "expected". A bad entry costs no other.
// The error is for a file in which no entry can be told from the next.
func Parse(data []byte) (file File, err error) {
	nodes, err := entriesOf(data)
	if err != nil {
		return parseApart(data, err)
	}
	for _, node := range nodes {
		file.add(node)
	}
	return file, nil
}

var (
	// firstItem matches what may come before a list, and captures the indented dash of its first item.
	firstItem   = regexp.MustCompile(`^\x{feff}?(?:(?:---|expected:)?\s*(?:#.*)?\n)*( *-)\s`)
	errNotAList = errors.New("not a list of entries")
)

// parseApart reads each item of a list by itself, since a syntax error in one fails the whole document.
func parseApart(data []byte, whole error) (file File, err error) {
	match := firstItem.FindSubmatchIndex(data)
	if match == nil {
		return File{}, whole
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
		return File{}, whole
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

func (f *File) next() int { return len(f.List) + len(f.Invalid) + 1 }

func (f *File) add(node *yaml.Node) {
	entry := Entry{Position: f.next()}
	if err := entry.read(node); err != nil {
		f.reject(entry.Reason, err)
	} else {
		f.List = append(f.List, entry)
	}
}

func (f *File) reject(reason string, err error) {
	f.Invalid = append(f.Invalid, report.ExpectedEntry{Position: f.next(), Reason: reason, Error: text.Line(err.Error())})
}

func (e *Entry) read(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode || node.Kind == yaml.SequenceNode {
		return errors.New("it has no fields, such as reason and ports")
	}
	// The reason comes first, to name an entry that fails later.
	var named struct{ Reason string }
	_ = node.Decode(&named) // The next call reports the same error.
	e.Reason = named.Reason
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
	delete(fields, "-")
	isNull := func(node *yaml.Node) bool { return node.Tag == "!!null" }
	for name, value := range values {
		switch field, known := fields[name]; {
		case !known:
			return fmt.Errorf("unknown field %q", name)
		case isNull(&value), value.Value == "" && len(value.Content) == 0:
			return fmt.Errorf("field %q is empty", name)
		case value.Kind == yaml.SequenceNode && slices.ContainsFunc(value.Content, isNull):
			return fmt.Errorf("field %q has an empty item", name)
		case field.Kind() == reflect.Struct:
			if err := checkFields(&value, field); err != nil {
				return err
			}
		case field == reflect.TypeFor[[]Owner]():
			for _, item := range value.Content {
				if err := checkFields(item, field.Elem()); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
