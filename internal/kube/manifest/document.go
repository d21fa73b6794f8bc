package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/object"
)

var (
	errNoObject = errors.New("this is not a Kubernetes object")
	errItems    = errors.New("items is not a list: is a dash missing?")
)

// document takes one document as JSON: first its items, if it has any, and then the rest.
type document struct {
	*reader
	items int
	// kindless are items of a typed list, such as PodList, whose kind may come after them.
	kindless []numbered
	// depth counts the Lists around this one.
	depth int
}

type numbered struct {
	number int
	raw    []byte
}

// header says what an object is.
type header struct{ apiVersion, kind string }

// readHeader stops as soon as it can, which in a dump is after two members.
func readHeader(raw []byte) (head header) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return head
	}
	for decoder.More() && (head.apiVersion == "" || head.kind == "") {
		// The JSON is known to be valid, and a value that is not text is as good as none.
		switch key, _ := decoder.Token(); key {
		case "apiVersion":
			_ = decoder.Decode(&head.apiVersion)
		case "kind":
			_ = decoder.Decode(&head.kind)
		default:
			_ = decoder.Decode(new(json.RawMessage))
		}
	}
	return head
}

// builtIn tells a Service from Knative's kind of that name. Old versions of a kind differ from the
// current one in nothing that bears on ports.
func (h header) builtIn() bool {
	group, _, grouped := strings.Cut(h.apiVersion, "/")
	return !grouped || !strings.Contains(group, ".")
}

// bearsOnPorts reports whether objects of a kind are read, or may hold some that are.
func bearsOnPorts(kind string) bool {
	return object.NewAPI(object.Kind(kind)) != nil || strings.HasSuffix(kind, "List")
}

func (d *document) item(raw []byte) error {
	d.items++
	head := readHeader(raw)
	if head.kind == "" {
		var compact bytes.Buffer
		err := json.Compact(&compact, raw)
		d.kindless = append(d.kindless, numbered{d.items, slices.Clone(compact.Bytes())})
		return err
	}
	return inItem(d.items, d.object(head, raw))
}

func inItem(number int, err error) error {
	if err != nil {
		return fmt.Errorf("item %d: %w", number, err)
	}
	return nil
}

// finish takes the document without its items, or nil if it was a bare sequence.
func (d *document) finish(rest []byte) error {
	head := readHeader(rest)
	if itemKind, isList := strings.CutSuffix(head.kind, "List"); isList || head.kind == "" {
		for i, item := range d.kindless {
			if err := d.object(header{head.apiVersion, itemKind}, item.raw); err != nil {
				return inItem(item.number, err)
			}
			d.kindless[i].raw = nil
		}
	}
	if rest == nil {
		return nil
	}
	return d.object(head, rest)
}

func (d *document) object(head header, raw []byte) error {
	switch {
	case head.kind == "":
		return d.kindlessObject(raw)
	case head.builtIn() && strings.HasSuffix(head.kind, "List"):
		return d.innerList(head, raw)
	case head.builtIn() && bearsOnPorts(head.kind):
		return d.add(object.Kind(head.kind), raw)
	}
	if d.Apply && usesHost.Match(raw) {
		var named struct{ Metadata struct{ Name string } }
		_ = json.Unmarshal(raw, &named) // It is named only if it can be.
		d.set.Unread = append(d.set.Unread, object.Ref{Kind: object.Kind(head.kind), Name: cmp.Or(named.Metadata.Name, "(unnamed)")})
	}
	return d.skip(head)
}

// usesHost finds a pod's fields in a kind whose shape is not known. A schema has an object in their place.
var usesHost = regexp.MustCompile(`"hostPort":\s*[1-9]|"hostNetwork":\s*true`)

// innerList reads the items that are still in a list, as they are in a List within a List.
func (d *document) innerList(head header, raw []byte) error {
	var members map[string]json.RawMessage
	var items []json.RawMessage
	if err := json.Unmarshal(raw, &members); err != nil {
		return err
	}
	if members["items"] != nil && json.Unmarshal(members["items"], &items) != nil {
		return errItems
	}
	if members["spec"] != nil {
		return errors.New("the List has a spec of its own: has an item lost its indentation?")
	}
	if len(items) == 0 {
		return nil
	}
	if d.depth >= maxListDepth {
		return errListDepth
	}
	inner := document{reader: d.reader, depth: d.depth + 1}
	for _, item := range items {
		if err := inner.item(item); err != nil {
			return err
		}
	}
	return inner.finish(append(appendString([]byte(`{"kind":`), head.kind), '}'))
}

// kindlessObject passes over what was never meant as an object, such as the "Pulled:" lines that
// Helm prints or a kustomize patch, and refuses what looks like a piece of one.
func (d *document) kindlessObject(raw []byte) error {
	var members map[string]json.RawMessage
	if json.Unmarshal(raw, &members) != nil {
		if d.source.inFolder {
			return nil
		}
		return errNoObject
	}
	signs := []string{"metadata", "spec", "template", "containers", "hostNetwork", "containerPort", "hostPort"}
	if !d.source.inFolder {
		signs = append(signs, "apiVersion", "ports", "nodeSelector", "tolerations", "affinity")
	} else if d.items > 0 {
		signs = append(signs, "apiVersion")
	}
	for _, sign := range signs {
		if members[sign] != nil {
			return fmt.Errorf("there is %s but no kind: is the text cut short, or its indentation lost?", sign)
		}
	}
	return nil
}

func (d *document) skip(head header) error {
	for _, kind := range builtInKinds {
		if head.builtIn() && strings.EqualFold(strings.TrimSpace(head.kind), string(kind)) {
			return fmt.Errorf("kind %q must be spelled %s", head.kind, kind)
		}
	}
	if strings.Contains(head.kind, "{{") {
		return errTemplate
	}
	if name := head.kind; len(d.skipped) < 8 {
		if bearsOnPorts(name) {
			name += " of " + head.apiVersion
		}
		d.skipped[name] = true
	}
	return nil
}

var builtInKinds = []object.Kind{
	object.KindPod, object.KindNode, object.KindService, object.KindDaemonSet, object.KindDeployment,
	object.KindReplicaSet, object.KindReplicationController, object.KindStatefulSet, object.KindJob,
	object.KindCronJob, object.KindPodTemplate, "List",
}
