// Command images makes the same images as the Dockerfiles, with no container engine and no base
// image. It runs in the repository's root, through `make images` and `make push`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/portdrift/portdrift/tools/internal/pack"
)

func main() {
	registry := flag.String("registry", "", "the images' registry, with any path")
	tag := flag.String("tag", "", "the images' tag")
	arches := flag.String("arch", runtime.GOARCH, "architectures, separated by spaces; an archive holds one")
	ldflags := flag.String("ldflags", "", "flags for the linker")
	push := flag.Bool("push", false, "publish the images, instead of writing archives to dist/")
	flag.Parse()

	job := job{registry: *registry, tag: *tag, arches: strings.Fields(*arches)}
	var err error
	if *push {
		job.compile = pack.Go("-trimpath", "-ldflags", *ldflags)
		err = job.push(context.Background())
	} else {
		// Without -trimpath, the build shares its cache with `make build`.
		job.compile = pack.Go("-ldflags", *ldflags)
		err = job.save(context.Background(), "dist")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}
