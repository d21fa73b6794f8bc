// Command dist writes a release: archives, the packaged chart, checksums and a krew manifest. It
// runs in the repository's root, through `make dist`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/portdrift/portdrift/tools/internal/pack"
)

const outputDir = "dist/release"

func main() {
	version := flag.String("version", "", "the version, without a leading v")
	platforms := flag.String("platforms", "", "OS/ARCH pairs, separated by spaces")
	url := flag.String("url", "", "where the archives will be served")
	ldflags := flag.String("ldflags", "", "flags for the linker")
	flag.Parse()

	release := release{version: *version, url: *url, compile: pack.Go("-trimpath", "-ldflags", *ldflags)}
	files, err := release.files(context.Background(), *platforms)
	if err == nil {
		err = replace(outputDir, files)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// replace empties the directory first, because the checksums would not cover the files of an earlier release.
func replace(dir string, files []pack.File) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, file := range files {
		path := filepath.Join(dir, file.Name)
		if err := os.WriteFile(path, file.Data, 0o644); err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
