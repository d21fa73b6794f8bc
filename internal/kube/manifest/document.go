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

	kjson "sigs.k8s.io/json"

	"github.com/portdrift/portdrift/internal/model/object"
)

// header identifies an object.
type header struct {
	APIVersion string      `json:"apiVersion"`
	Kind       object.Kind `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
}

// builtIn tells a Service from Knative's kind of that name. The version is ignored, because old
// versions of a kind have the same fields for ports.
func (h header) builtIn() bool {
	group, _, grouped := strings.Cut(h.APIVersion, "/")
	return !grouped || !strings.Contains(group, ".")
}

// itemKind returns Pod for PodList. It reports whether the kind is named like a list.
func (h header) itemKind() (object.Kind, bool) {
	kind, isList := strings.CutSuffix(string(h.Kind), "List")
	return object.Kind(kind), isList
}

// unknown reports whether the kind is neither one that is read nor a list of such objects.
func (h header) unknown() bool {
	// ResourceList is the output of kustomize and kpt functions.
	if h.Kind == "" || h.Kind == "List" || h.Kind == "ResourceList" {
		return false
	}
	kind, _ := h.itemKind()
	return !h.builtIn() || object.NewAPI(kind) == nil
}

// entry is a document or an item that is not yet in the set. Items wait in this small form until
// their document ends, because its kind may come after them and decides whether they count.
type entry struct {
	header
	usesHost bool
	// store adds an object that is already decoded to the set.
	store func() error
	// raw is kept for a list, and for an object whose kind or name depends on its context.
	raw []byte
}

// hostFields finds a pod's fields in an unknown kind. It does not match a CRD's schema for them.
var hostFields = regexp.MustCompile(`"hostPort":\s*[1-9]|"hostNetwork":\s*true`)

func (r *reader) newEntry(raw []byte) entry {
	e := entry{usesHost: r.Apply && hostFields.Match(raw)}
	_ = kjson.UnmarshalCaseSensitivePreserveInts(raw, &e.header) // A field of the wrong type stays empty.
	switch _, isList := e.itemKind(); {
	case !isList && e.unknown():
	case !isList && e.Kind != "" && e.Metadata.Name != "":
		e.store = r.decode(e.Kind, raw)
	default:
		var compact bytes.Buffer
		_ = json.Compact(&compact, raw) // The JSON is known to be valid.
		e.raw = slices.Clone(compact.Bytes())
	}
	return e
}

// newDocument is newEntry for a whole document, which may be a bare sequence of objects.
func (r *reader) newDocument(raw []byte) entry {
	if raw[0] == '[' {
		raw = fmt.Appendf(nil, `{"items":%s}`, raw)
	}
	return r.newEntry(raw)
}

// appendItems appends the items that are still in raw. It reports false if "items" is not a list.
func (r *reader) appendItems(items []entry, raw []byte) ([]entry, bool) {
	var list struct {
		Items []json.RawMessage `json:"items"`
	}
	err := kjson.UnmarshalCaseSensitivePreserveInts(raw, &list)
	for _, item := range list.Items {
		items = append(items, r.newEntry(item))
	}
	return items, err == nil
}

// add puts an entry in the set. items are those that were cut out of it, and depth counts the Lists around it.
func (r *reader) add(e entry, items []entry, depth int) error {
	itemKind, isList := e.itemKind()
	switch {
	case e.store != nil:
		return e.store()
	case e.unknown():
		r.skip(e, items)
		return checkKind(e.header)
	case !isList && e.Kind != "":
		return r.decode(e.Kind, e.raw)()
	}
	items, valid := r.appendItems(items, e.raw)
	switch {
	case isList && !valid:
		return errors.New("items is not a list: is a dash missing?")
	case len(items) > 0 && depth >= maxListDepth:
		return errListDepth
	}
	for i, item := range items {
		if item.Kind == "" {
			item.APIVersion, item.Kind = e.APIVersion, itemKind
		}
		if err := r.add(item, nil, depth+1); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
		items[i] = entry{} // This frees the item's text.
	}
	if isList {
		return checkList(e.raw)
	}
	return checkKindless(e.raw, r.source.inFolder, len(items) > 0)
}

// skip records an unknown kind. If it uses the host's ports, it is reported as unread: item by item
// for a list such as RolloutList, and otherwise as a whole.
func (r *reader) skip(e entry, items []entry) {
	name := string(e.Kind)
	if object.NewAPI(e.Kind) != nil {
		name += " of " + e.APIVersion
	}
	if len(r.skipped) < 8 {
		r.skipped[name] = true
	}
	itemKind, isList := e.itemKind()
	items, _ = r.appendItems(items, e.raw)
	unread := slices.DeleteFunc(items, func(item entry) bool { return !item.usesHost })
	if len(unread) > 0 && !isList || len(unread) == 0 && e.usesHost {
		unread = []entry{e}
	}
	for _, item := range unread {
		ref := object.Ref{Kind: cmp.Or(item.Kind, itemKind), Name: cmp.Or(item.Metadata.Name, "(unnamed)")}
		r.set.Unread = append(r.set.Unread, ref)
	}
}
