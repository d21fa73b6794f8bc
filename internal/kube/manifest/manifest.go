// Package manifest reads Kubernetes objects from YAML and JSON: manifests, Helm's output and dumps of
// whole clusters. It decodes them with kubectl's libraries, and cuts a long List into pieces to save memory.
package manifest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/portdrift/portdrift/internal/model/object"
)

// Options control how objects are interpreted.
type Options struct {
	// Namespace is given to objects that have none. Empty means "default".
	Namespace string
	// Apply means that the objects are yet to be applied, so that a Pod is a Workload.
	Apply bool
}

// reader gathers the objects of all inputs.
type reader struct {
	Options
	set object.Set
	// seen detects an object that is given twice.
	seen    map[object.Ref]origin
	skipped map[string]bool
	source  source
	// document counts from 1 in each source.
	document int
	// aliasBudget is how many more bytes YAML aliases may add.
	aliasBudget int
}

// Read reads files, the .yaml, .yml and .json files under folders, and stdin for "-". An error is
// one line that names the file, the document and the cause.
func Read(paths []string, stdin io.Reader, opts Options) (object.Set, error) {
	opts.Namespace = cmp.Or(opts.Namespace, "default")
	r := &reader{Options: opts, seen: map[object.Ref]origin{}, skipped: map[string]bool{}, aliasBudget: maxObject}
	if err := r.readAll(paths, stdin); err != nil {
		return object.Set{}, oneLine{err}
	}
	return r.set, nil
}

func (r *reader) readAll(paths []string, stdin io.Reader) error {
	sources, err := findSources(paths, stdin, maxInput)
	if err != nil {
		return err
	}
	for _, r.source = range sources {
		r.document = 0
		if err := r.readSource(); err != nil {
			return fmt.Errorf("%s: %w", r.source.name, err)
		}
	}
	wanted, found := "workload or Service", len(r.set.Workloads)+len(r.set.Services)
	if !r.Apply {
		r.implyNodes()
		wanted, found = "pod, node, Service or workload", found+len(r.set.Pods)+len(r.set.Nodes)
	}
	if found == 0 {
		return r.nothingFound(paths, wanted)
	}
	return nil
}

func (r *reader) readSource() error {
	file, err := r.source.open()
	if err != nil {
		return withoutPath(err)
	}
	defer file.Close()
	decoder := unicode.BOMOverride(unicode.UTF8.NewDecoder())
	text := bufio.NewReaderSize(transform.NewReader(file, decoder), sniffSize)
	read := r.readYAML
	if start, _ := text.Peek(sniffSize); isJSON(start) {
		read = r.readJSON
	}
	if err := read(text); err != nil {
		return fmt.Errorf("document %d: %w", max(1, r.document), err)
	}
	return nil
}

// implyNodes adds the nodes that pods run on and that the input lacks.
func (r *reader) implyNodes() {
	known := map[string]bool{"": true}
	for _, node := range r.set.Nodes {
		known[node.Name] = true
	}
	for _, pod := range r.set.Pods {
		if !known[pod.Node] {
			known[pod.Node] = true
			r.set.Nodes = append(r.set.Nodes, &object.Node{Name: pod.Node, Implied: true})
		}
	}
}

func (r *reader) nothingFound(paths []string, wanted string) error {
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = displayName(path)
	}
	message := fmt.Sprintf("%s: no %s found", cmp.Or(strings.Join(names, ", "), "no input"), wanted)
	if kinds := slices.Sorted(maps.Keys(r.skipped)); len(kinds) > 0 {
		message += ", only " + strings.Join(kinds, ", ")
	}
	return errors.New(message)
}

// oneLine escapes line breaks and terminal control codes that an error quotes from the input.
type oneLine struct{ error }

func (e oneLine) Unwrap() error { return e.error }

func (e oneLine) Error() string {
	var line strings.Builder
	for _, char := range e.error.Error() {
		switch {
		case line.Len() > 1000:
			return line.String() + "..."
		case strconv.IsPrint(char):
			line.WriteRune(char)
		default:
			line.WriteString(strings.Trim(strconv.QuoteRune(char), "'"))
		}
	}
	return line.String()
}
