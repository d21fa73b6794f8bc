package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// source is one file, standard input, or one object that a tool built.
type source struct {
	// name is for messages, and path for positions.
	name, path string
	open       func() (io.ReadCloser, error)
	// folder is set if the user did not name the file, so that it need not be a manifest.
	folder    string
	isPipe    bool
	builtFrom Position
}

var errInputSize = errors.New("the input is larger than the limit")

// finder lists the sources and sums their sizes, so that oversized files are refused before any parsing.
type finder struct {
	sources     []*source
	size, limit int64
}

func findSources(inputs []Input, stdin io.Reader, limit int64) ([]*source, error) {
	f := &finder{limit: limit}
	for _, input := range inputs {
		if err := f.add(input, stdin); err != nil {
			return nil, fmt.Errorf("%s: %w", displayName(input.Path), err)
		}
	}
	return f.sources, nil
}

func displayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// withoutPath strips the file name from an error, because the caller adds it.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func (f *finder) add(input Input, stdin io.Reader) error {
	path := input.Path
	switch {
	case input.IsBuilt:
		return f.addBuilt(input)
	case path == "-":
		f.addPipe(path, func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil })
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return withoutPath(err)
	case info.IsDir():
		return f.addFolder(path, input.Except)
	case info.Mode().IsRegular():
		return f.addFile(path, info.Size(), "")
	}
	f.addPipe(path, func() (io.ReadCloser, error) { return os.Open(path) })
	return nil
}

func (f *finder) addBuilt(input Input) error {
	size := 0
	for _, built := range input.Built {
		f.sources = append(f.sources, &source{
			name: fmt.Sprintf("%s:%d, as built by %s", built.From.File, built.From.Line, input.Path), builtFrom: built.From,
			open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(built.JSON)), nil },
		})
		size += len(built.JSON)
	}
	return f.count(int64(size))
}

func (f *finder) addFolder(root string, except []string) error {
	// The separator makes WalkDir enter a root that is a link.
	root += string(filepath.Separator)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		leftOut := strings.HasPrefix(entry.Name(), ".") || slices.Contains(except, path)
		if leftOut && entry.IsDir() {
			return fs.SkipDir
		}
		if leftOut || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
			return nil
		}
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		return f.addFile(path, info.Size(), filepath.Clean(root))
	})
}

func (f *finder) addFile(path string, size int64, folder string) error {
	open := func() (io.ReadCloser, error) { return os.Open(path) }
	f.sources = append(f.sources, &source{name: path, path: path, open: open, folder: folder})
	return f.count(size)
}

// addPipe adds a source of unknown size, whose bytes are counted as they are read.
func (f *finder) addPipe(path string, open func() (io.ReadCloser, error)) {
	f.sources = append(f.sources, &source{name: displayName(path), path: path, isPipe: true, open: func() (io.ReadCloser, error) {
		pipe, err := open()
		return countedPipe{pipe, f}, err
	}})
}

// countedPipe fails once all sources together exceed the limit.
type countedPipe struct {
	io.ReadCloser
	finder *finder
}

func (p countedPipe) Read(buffer []byte) (int, error) {
	n, err := p.ReadCloser.Read(buffer)
	return n, cmp.Or(p.finder.count(int64(n)), err)
}

func (f *finder) count(size int64) error {
	f.size += size
	if f.size > f.limit {
		return fmt.Errorf("%w of %d MiB", errInputSize, f.limit>>20)
	}
	return nil
}
