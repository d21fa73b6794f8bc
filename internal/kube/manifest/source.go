package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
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

// finder lists the sources and sums their sizes, so that oversized input is refused before any parsing.
type finder struct {
	sources     []source
	size, limit int64
}

func findSources(paths []string, stdin io.Reader, limit int64) ([]source, error) {
	f := finder{limit: limit}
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
		return f.addStream(displayName(path), stdin)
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
	pipe, err := os.Open(path)
	if err != nil {
		return withoutPath(err)
	}
	defer pipe.Close()
	return f.addStream(path, pipe)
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

// addStream buffers a pipe to learn its size. Each block is freed once it is parsed.
func (f *finder) addStream(name string, stream io.Reader) error {
	var blocks net.Buffers
	for {
		block, err := io.ReadAll(io.LimitReader(stream, 1<<20))
		if err != nil {
			return withoutPath(err)
		}
		if len(block) == 0 {
			break
		}
		if err := f.count(int64(len(block))); err != nil {
			return err
		}
		blocks = append(blocks, block)
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(&blocks), nil }
	f.sources = append(f.sources, source{name: name, open: open})
	return nil
}

func (f *finder) count(size int64) error {
	f.size += size
	if f.size > f.limit {
		return fmt.Errorf("the input is larger than the limit of %d MiB", f.limit>>20)
	}
	return nil
}
