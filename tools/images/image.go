package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/portdrift/portdrift/tools/internal/pack"
)

type daemon struct {
	pack.Program
	user string
}

var daemons = []daemon{{pack.Agent, "0:0"}, {pack.Aggregator, "65532:65532"}}

type job struct {
	registry, tag string
	arches        []string
	compile       pack.Compiler
}

// save writes archives that docker, podman, ctr and kind can load.
func (j job) save(ctx context.Context, dir string) error {
	if len(j.arches) != 1 {
		return fmt.Errorf("an archive holds one architecture, and %d were given", len(j.arches))
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, daemon := range daemons {
		tag, err := j.name(daemon)
		if err != nil {
			return err
		}
		image, err := j.image(ctx, daemon, j.arches[0])
		if err != nil {
			return err
		}
		path := filepath.Join(dir, daemon.Name+".tar")
		if err := tarball.WriteToFile(path, tag, image); err != nil {
			return err
		}
		fmt.Println(path, "holds", tag)
	}
	return nil
}

// push publishes one index of all architectures for each daemon, with Docker's stored credentials.
func (j job) push(ctx context.Context) error {
	if len(j.arches) == 0 {
		return errors.New("no architecture was given")
	}
	for _, daemon := range daemons {
		tag, err := j.name(daemon)
		if err != nil {
			return err
		}
		index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
		for _, arch := range j.arches {
			image, err := j.image(ctx, daemon, arch)
			if err != nil {
				return err
			}
			index = mutate.AppendManifests(index, mutate.IndexAddendum{
				Add:        image,
				Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
			})
		}
		err = remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
		if err != nil {
			return fmt.Errorf("pushing %s: %w", tag, err)
		}
		fmt.Println("pushed", tag, "for", strings.Join(j.arches, ", "))
	}
	return nil
}

// name requires a registry's host, so that a typo does not publish to Docker Hub.
func (j job) name(daemon daemon) (name.Tag, error) {
	if strings.Contains(j.registry, "://") {
		return name.Tag{}, fmt.Errorf("registry %q is a URL; give HOST[/PATH]", j.registry)
	}
	tag, err := name.NewTag(strings.TrimSuffix(j.registry, "/")+"/"+daemon.Name+":"+j.tag, name.StrictValidation)
	if err != nil {
		return tag, fmt.Errorf("registry %q and tag %q do not make HOST[/PATH]/NAME:TAG: %w", j.registry, j.tag, err)
	}
	return tag, nil
}

func (j job) image(ctx context.Context, daemon daemon, arch string) (v1.Image, error) {
	executable, err := j.compile(ctx, daemon.Program, pack.Platform{OS: "linux", Arch: arch})
	if err != nil {
		return nil, err
	}
	licence, err := pack.Licence()
	if err != nil {
		return nil, err
	}
	files, err := pack.TarGz(executable, licence)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil })
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{User: daemon.user, Entrypoint: []string{"/" + executable.Name}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
