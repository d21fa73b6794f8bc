package manifest

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func linesOf(contents Contents) (lines []int) {
	for _, at := range contents.Positions {
		lines = append(lines, at.Line)
	}
	for _, unread := range contents.Unread {
		lines = append(lines, unread.Line)
	}
	return lines
}

func indented(document string) string {
	var out bytes.Buffer
	if err := json.Indent(&out, []byte(document), "", "\t"); err != nil {
		panic(err)
	}
	return out.String()
}

// In each text, "@1" marks the line of the workload, "@2" that of the Service and "@3" that of the unread object.
func TestLines(t *testing.T) {
	const unread = "apiVersion: a.example/v1\nkind: Game\nmetadata: {name: g}\nspec: {hostPort: 1}\n"
	ds, svc, game := "@1"+daemonSet, "@2"+service, "@3"+unread
	dsJSON, svcJSON, gameJSON := "@1"+indented(asJSON(daemonSet)), "@2"+indented(asJSON(service)), "@3"+indented(asJSON(unread))
	for name, marked := range map[string]string{
		"documents":       "# head\n\n---\n# note\n" + svc + "---\n---\n\n" + ds + "...\n" + game,
		"after a marker":  "--- @1" + asJSON(daemonSet) + "\n--- @2" + asJSON(service) + "\n---\n" + game,
		"a List":          "---\nkind: List\nitems:\n# note\n" + asItems("", game, ds) + "\n" + asItems("", svc),
		"a bare sequence": "\n" + asItems("", ds, svc, game),
		"nested Lists":    "kind: List\nitems:\n" + asItems("", game, "kind: List\nitems:\n"+asItems("", svc, ds)),
		"a long List":     "\n---\nitems:\n" + asItems("", ds) + padding("") + asItems("", svc) + padding("") + asItems("", game) + "kind: List",
		"a flow List":     "kind: List\nitems: [\n@1" + asJSON(daemonSet) + ",\n\n@2" + asJSON(service) + ",\n@3" + asJSON(unread) + "]",
		"a JSON stream":   "\n\n" + svcJSON + "\n" + dsJSON + gameJSON,
		"a JSON List":     "{\n\"items\": [\n" + dsJSON + ",\n\n" + svcJSON + ", " + gameJSON + "\n], \"kind\": \"List\"}",
		"nested JSON":     "[\n" + gameJSON + ",\n{\"kind\": \"List\",\n\"items\": [\n" + dsJSON + ",\n" + svcJSON + "]}]",
	} {
		var want []int
		for _, mark := range []string{"@1", "@2", "@3"} {
			want = append(want, 1+strings.Count(marked[:strings.Index(marked, mark)], "\n"))
		}
		text := edit(marked, "@1", "", "@2", "", "@3", "")
		crlf := edit(text, "\n", "\r\n")
		utf16 := must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf))
		for form, text := range map[string]string{"plain": text, "CRLF": crlf, "BOM": "\ufeff" + text, "UTF-16": utf16} {
			if got, err := readManifests(text); err != nil || !slices.Equal(linesOf(got), want) {
				t.Errorf("%s, %s: got lines %v and %v, want %v", name, form, linesOf(got), err, want)
			}
		}
	}
}

func TestHelmsOutputIsPutDownToItsTemplateOnlyFromAPipe(t *testing.T) {
	const text = "---\n# Source: dns/templates/agent.yaml\n" + daemonSet + "---\n" + service
	want := []Position{{"dns/templates/agent.yaml", 1}, {"-", 20}}
	if got := must(readManifests(text)).Positions; !slices.Equal(got, want) {
		t.Errorf("from a pipe: got %v, want %v", got, want)
	}
	path := filepath.Join(t.TempDir(), "rendered.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	want = []Position{{path, 3}, {path, 20}}
	if got := must(ReadInputs([]Input{{Path: path}}, nil, Options{Apply: true})).Positions; !slices.Equal(got, want) {
		t.Errorf("from a file: got %v, want %v", got, want)
	}
}
