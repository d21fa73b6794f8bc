//go:build linux

package cilium

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
)

// pinFolder is where in the bpffs Cilium pins its maps.
const pinFolder = "tc/globals"

// pins is the load balancer's maps in one folder.
type pins struct {
	folder string
	// newest is the pin of each map's highest version. An upgrade of Cilium may leave older ones behind.
	newest map[string]pin
}

type pin struct {
	file    string
	version int
}

// findPins returns those of the first root that has any.
func findPins(roots []string) (pins, error) {
	for _, root := range roots {
		found, err := listPins(filepath.Join(root, pinFolder))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return pins{}, err
		}
		if slices.ContainsFunc(families, found.has) {
			return found, nil
		}
	}
	return pins{}, fmt.Errorf("none is pinned in %s", filepath.Join(roots[0], pinFolder))
}

func listPins(folder string) (pins, error) {
	found := pins{folder: folder, newest: map[string]pin{}}
	dir, err := os.Open(folder)
	if err != nil {
		return found, err
	}
	defer dir.Close()
	files, err := dir.Readdirnames(0)
	for _, file := range files {
		if !strings.HasPrefix(file, "cilium_lb") {
			continue
		}
		name, suffix, versioned := strings.Cut(file, "_v")
		version, _ := strconv.Atoi(suffix)
		if !versioned {
			version = 1
		}
		if version > found.newest[name].version {
			found.newest[name] = pin{file, version}
		}
	}
	return found, err
}

func (p pins) has(f family) bool {
	return p.newest[f.services.name].file != "" || p.newest[f.backends.name].file != ""
}

// open opens a map read-only, if it has the layout.
func (p pins) open(l layout) (*ebpf.Map, error) {
	switch newest := p.newest[l.name].file; newest {
	case l.pin():
	case "":
		return nil, fmt.Errorf("%s is missing", l.pin())
	default:
		return nil, fmt.Errorf("the layout of %s is not known, only that of %s", newest, l.pin())
	}
	m, err := ebpf.LoadPinnedMap(filepath.Join(p.folder, l.pin()), &ebpf.LoadPinOptions{ReadOnly: true})
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", l.pin(), err)
	}
	if m.Type() != ebpf.Hash || m.KeySize() != l.keySize || m.ValueSize() != l.valueSize {
		m.Close()
		return nil, fmt.Errorf("the layout of %s is not known: type %s, with keys of %d bytes and values of %d",
			l.pin(), m.Type(), m.KeySize(), m.ValueSize())
	}
	return m, nil
}
