package manifest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/testenv/peak"
	"github.com/portdrift/portdrift/internal/testenv/testpod"
)

// layout is a way to write many pods in one file.
type layout struct {
	name, head, separator, tail string
	item                        func(*corev1.Pod) string
}

var layouts = []layout{
	{"yaml-list", "apiVersion: v1\nitems:\n", "", "kind: List\n", func(pod *corev1.Pod) string {
		return asItems("", string(must(yaml.Marshal(pod))))
	}},
	{"yaml-documents", "", "---\n", "", func(pod *corev1.Pod) string { return string(must(yaml.Marshal(pod))) }},
	{"json-list", `{"apiVersion": "v1", "items": [`, ",\n", `], "kind": "List"}`, func(pod *corev1.Pod) string {
		return string(must(json.MarshalIndent(pod, "", " ")))
	}},
}

// write renders one node's pods and renames them for the other nodes, which is far quicker.
func (l layout) write(tb testing.TB, pods int) (path string, size int64) {
	items := make([]string, testpod.PerNode)
	for i := range items {
		items[i] = l.item(testpod.Numbered(i))
	}
	file := must(os.Create(filepath.Join(tb.TempDir(), "dump")))
	out, before := bufio.NewWriter(file), l.head
	for i := range pods {
		node := i / len(items)
		item := strings.Replace(items[i%len(items)], "team0", fmt.Sprint("team", node), 1)
		fmt.Fprint(out, before, strings.Replace(item, "node-0", fmt.Sprint("node-", node), 1))
		before = l.separator
	}
	fmt.Fprint(out, l.tail)
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		tb.Fatal(err)
	}
	return file.Name(), must(os.Stat(file.Name())).Size()
}

func readPods(path string) int { return len(must(Read([]string{path}, nil, Options{})).Pods) }

// readPodsWithApimachinery uses the decoder behind `kubectl -f`, and keeps nothing.
func readPodsWithApimachinery(path string) (pods int) {
	file := must(os.Open(path))
	defer file.Close()
	for decoder := utilyaml.NewYAMLOrJSONDecoder(file, 4096); ; {
		var document struct {
			corev1.Pod
			Items []corev1.Pod `json:"items"`
		}
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return pods
		} else if err != nil {
			panic(err)
		}
		pods += max(1, len(document.Items))
	}
}

func TestDumpsReadAlikeInEveryLayout(t *testing.T) {
	const pods = 300
	var sets []object.Set
	for _, l := range layouts {
		path, _ := l.write(t, pods)
		got := must(Read([]string{path}, nil, Options{}))
		sets = append(sets, got)
		if len(got.Pods) != pods || len(got.Nodes) != pods/testpod.PerNode || diff(sets[0], got) != "" {
			t.Errorf("%s: %d pods on %d nodes\n%s", l.name, len(got.Pods), len(got.Nodes), diff(sets[0], got))
		}
	}
}

// BenchmarkRead runs the apimachinery decoder only at 10,000 pods, because it needs some 12 GiB at 100,000.
func BenchmarkRead(b *testing.B) {
	for _, l := range layouts {
		for _, pods := range []int{10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", l.name, pods), func(b *testing.B) {
				path, size := l.write(b, pods)
				for _, reader := range []struct {
					name string
					read func(string) int
				}{{"portdrift", readPods}, {"apimachinery", readPodsWithApimachinery}} {
					if reader.name == "apimachinery" && pods > 10_000 {
						continue
					}
					b.Run(reader.name, func(b *testing.B) {
						b.SetBytes(size)
						var got int
						for range b.N {
							b.ReportMetric(peak.MiB(func() { got = reader.read(path) }), "peak-MiB")
						}
						if got != pods {
							b.Fatalf("read %d pods, want %d", got, pods)
						}
					})
				}
			})
		}
	}
}
