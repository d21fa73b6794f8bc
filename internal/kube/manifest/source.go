package manifest

import (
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

// source is one file, or standard input.
type source struct {
	name string
	open func() (io.ReadCloser, error)
	// inFolder means that the user did not name the file, so it need not be a manifest.
	inFolder bool
}

var errInputSize = errors.New("the input is larger than the limit")

// finder lists the sources and sums their sizes, so that oversized files are refused before any parsing.
type finder struct {
	sources     []source
	size, limit int64
}

func findSources(paths []string, stdin io.Reader, limit int64) ([]source, error) {
	f := &finder{limit: limit}
	for _, path := range paths {
		if err := f.add(path, stdin); err != nil {
			return nil, fmt.Errorf("%s: %w", displayName(path), err)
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

func (f *finder) add(path string, stdin io.Reader) error {
	if path == "-" {
		f.addPipe(displayName(path), func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil })
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return withoutPath(err)
	case info.IsDir():
		return f.addFolder(path)
	case info.Mode().IsRegular():
		return f.addFile(path, info.Size(), false)
	}
	f.addPipe(path, func() (io.ReadCloser, error) { return os.Open(path) })
	return nil
}

func (f *finder) addFolder(root string) error {
	// The separator makes WalkDir enter a root that is a link.
	root += string(filepath.Separator)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
			return nil
		}
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		return f.addFile(path, info.Size(), true)
	})
}

func (f *finder) addFile(path string, size int64, inFolder bool) error {
	open := func() (io.ReadCloser, error) { return os.Open(path) }
	f.sources = append(f.sources, source{name: path, open: open, inFolder: inFolder})
	return f.count(size)
}

// addPipe adds a source of unknown size, whose bytes are counted as they are read.
func (f *finder) addPipe(name string, open func() (io.ReadCloser, error)) {
	f.sources = append(f.sources, source{name: name, open: func() (io.ReadCloser, error) {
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
