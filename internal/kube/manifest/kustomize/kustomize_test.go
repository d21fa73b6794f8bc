package kustomize

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/portdrift/portdrift/internal/kube/manifest"
	"github.com/portdrift/portdrift/internal/testenv"
)

// The command's testdata/kustomize.txtar has the other cases.

func TestAggregatorDoesNotLinkKustomize(t *testing.T) {
	out, err := exec.Command(testenv.Tool(t, "go"), "list", "-deps", "../../../../aggregator").Output()
	if err != nil || !strings.Contains(string(out), "internal/kube/manifest") || strings.Contains(string(out), "kustomize") {
		t.Errorf("go list: %v: %s", err, out)
	}
}

func TestSourcesAreFoundInUTF16AndThroughALink(t *testing.T) {
	t.Chdir(t.TempDir())
	const service = "{apiVersion: v1, kind: Service, metadata: {name: a, namespace: NS}}"
	for path, text := range map[string]string{
		"real/base/kustomization.yaml":    "resources: [all.yaml]\r\n",
		"real/overlay/kustomization.yaml": "resources: [../base]\r\nnameSuffix: -b\r\nbuildMetadata: [managedByLabel]\r\n",
		"real/base/all.yaml": strings.Replace(service, "NS", "one", 1) + "\r\n---\r\napiVersion: v1\r\nkind: List\r\nitems:\r\n- " +
			strings.Replace(service, "NS", "two", 1),
	} {
		text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(path), 0o700)
		}
		if err == nil {
			err = os.WriteFile(path, []byte(text), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("real/overlay", "link"); err != nil {
		t.Fatal(err)
	}
	plan, err := Resolve(nil, []string{"link"})
	if err != nil {
		t.Fatal(err)
	}
	got, err := manifest.ReadInputs(plan.Inputs, nil, manifest.Options{Apply: true})
	want := []manifest.Position{{File: "real/base/all.yaml", Line: 1}, {File: "real/base/all.yaml", Line: 6}}
	if err != nil || !slices.Equal(got.Positions, want) || got.Services[1].Name != "a-b" {
		t.Errorf("got %+v, %v, want %v", got, err, want)
	}
}
