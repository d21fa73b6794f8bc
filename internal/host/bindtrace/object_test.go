//go:build linux

package bindtrace

import (
	"bytes"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/portdrift/portdrift/internal/testenv"
)

func TestObjectMatchesItsSource(t *testing.T) {
	testenv.Tool(t, "clang-14")
	testenv.Tool(t, "llvm-strip-14")
	path := filepath.Join(t.TempDir(), "hooks.o")
	if output, err := exec.Command("../../../tools/compile-bpf.sh", "bpf/hooks.c", path).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if compiled, _ := os.ReadFile(path); !bytes.Equal(compiled, object) {
		t.Error("bpf/hooks.o is out of date: run go generate ./internal/host/bindtrace")
	}
}

func TestEventMirrorsTheObject(t *testing.T) {
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := binary.Size(event{}), int(spec.Maps["pending"].ValueSize); got != want {
		t.Errorf("an event has %d bytes in Go, and %d in C", got, want)
	}
	if got, want := binary.Size(podLog{}), int(spec.Maps["logs"].ValueSize); got != want {
		t.Errorf("a log has %d bytes in Go, and %d in C", got, want)
	}
	if got, want := binary.Size(logIndex{}), int(spec.Maps["log_index"].ValueSize); got != want {
		t.Errorf("the index has %d bytes in Go, and %d in C", got, want)
	}
	if got, want := binary.Size(record{}), int(spec.Maps["records"].ValueSize); got != want {
		t.Errorf("a record has %d bytes in Go, and %d in C", got, want)
	}
}
