package main

import (
	"archive/tar"
	"context"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/portdrift/portdrift/tools/internal/pack"
)

// fakeCompile stands in for the compiler: cross-compiling takes minutes.
func fakeCompile(_ context.Context, program pack.Program, platform pack.Platform) (pack.File, error) {
	return pack.File{Name: program.Name, Data: []byte(platform.Arch), Executable: true}, nil
}

// checkImage compares an image with the daemon's Dockerfile.
func checkImage(t *testing.T, image v1.Image, daemon daemon, arch string) {
	t.Helper()
	config, err := image.ConfigFile()
	if err != nil {
		t.Fatal(err)
	}
	dockerfile, err := os.ReadFile("Dockerfile." + filepath.Base(daemon.Package))
	if err != nil {
		t.Fatal(err)
	}
	tail := "USER " + config.Config.User + "\nENTRYPOINT [\"" + config.Config.Entrypoint[0] + "\"]\n"
	if !strings.HasSuffix(string(dockerfile), tail) {
		t.Errorf("the Dockerfile of %s does not end in:\n%s", daemon.Name, tail)
	}
	root := mutate.Extract(image)
	defer root.Close()
	files := tar.NewReader(root)
	header, err := files.Next()
	if err != nil {
		t.Fatal(err)
	}
	program, _ := io.ReadAll(files)
	if "/"+header.Name != config.Config.Entrypoint[0] || header.Mode != 0o755 ||
		string(program) != arch || config.Architecture != arch {
		t.Errorf("the %s image for %s holds %s, mode %o, built for %s", config.Architecture, arch, header.Name,
			header.Mode, program)
	}
}

func TestSave(t *testing.T) {
	t.Chdir("../..")
	dir := t.TempDir()
	if err := (job{"portdrift.invalid", "1", []string{"arm64"}, fakeCompile}).save(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	for _, daemon := range daemons {
		tag, err := name.NewTag("portdrift.invalid/" + daemon.Name + ":1")
		if err != nil {
			t.Fatal(err)
		}
		image, err := tarball.ImageFromPath(filepath.Join(dir, daemon.Name+".tar"), &tag)
		if err != nil {
			t.Fatal(err)
		}
		checkImage(t, image, daemon, "arm64")
	}
}

func TestPush(t *testing.T) {
	t.Chdir("../..")
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	job := job{server.Listener.Addr().String() + "/tools/", "1", []string{"amd64", "arm64"}, fakeCompile}
	if err := job.push(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, daemon := range daemons {
		tag, err := name.NewTag(job.registry + daemon.Name + ":1")
		if err != nil {
			t.Fatal(err)
		}
		for _, arch := range job.arches {
			image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
			if err != nil {
				t.Fatal(err)
			}
			checkImage(t, image, daemon, arch)
		}
	}
}

func TestRegistryNeedsAHost(t *testing.T) {
	for _, registry := range []string{"", "tools", "https://registry.invalid"} {
		if tag, err := (job{registry: registry, tag: "1"}).name(daemons[0]); err == nil {
			t.Errorf("%q was taken as %s", registry, tag.Name())
		}
	}
}
