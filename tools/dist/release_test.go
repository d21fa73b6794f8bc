package main

import (
	"archive/zip"
	"context"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/portdrift/portdrift/internal/testenv"
	"github.com/portdrift/portdrift/tools/internal/pack"
)

// fakeCompile stands in for the compiler: cross-compiling takes minutes.
func fakeCompile(_ context.Context, program pack.Program, platform pack.Platform) (pack.File, error) {
	return pack.File{Name: program.Executable(platform), Data: []byte(platform.OS), Executable: true}, nil
}

// enterRelease writes a release and makes it the current directory.
func enterRelease(t *testing.T) {
	t.Chdir("../..")
	files, err := release{"1.2.3", "https://example.com/dl/", fakeCompile}.files(t.Context(),
		"linux/amd64 darwin/arm64 windows/amd64")
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(t.TempDir(), "release")
	if err := replace(dir, files); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
}

func run(t *testing.T, tool string, args ...string) string {
	t.Helper()
	out, err := exec.Command(testenv.Tool(t, tool), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", tool, err, out)
	}
	return string(out)
}

func TestArchives(t *testing.T) {
	enterRelease(t)
	for name, want := range map[string]string{
		"portdrift_1.2.3_linux_amd64.tar.gz":  "LICENSE\nportdrift\nportdrift-agent\nportdrift-aggregator\n",
		"portdrift_1.2.3_darwin_arm64.tar.gz": "LICENSE\nportdrift\n",
	} {
		if got := run(t, "tar", "-tzf", name); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	windows, err := zip.OpenReader("portdrift_1.2.3_windows_amd64.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer windows.Close()
	if len(windows.File) != 2 || windows.File[1].Name != "portdrift.exe" {
		t.Errorf("the zip holds %v, want the licence and portdrift.exe", windows.File)
	}
	if got := strings.Count(run(t, "sha256sum", "-c", "checksums.txt"), "\n"); got != 5 {
		t.Errorf("%d files have a checksum, want 5", got)
	}
}

func TestKrewManifestMatchesTheArchives(t *testing.T) {
	enterRelease(t)
	text, err := os.ReadFile("portdrift.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var manifest plugin
	if err := yaml.UnmarshalStrict(text, &manifest); err != nil ||
		len(manifest.Spec.Platforms) != 3 || manifest.Spec.Version != "v1.2.3" {
		t.Fatalf("%v:\n%s", err, text)
	}
	for _, platform := range manifest.Spec.Platforms {
		base, name := path.Split(platform.URI)
		if base != "https://example.com/dl/" || !strings.HasPrefix(run(t, "sha256sum", name), platform.SHA256+" ") {
			t.Errorf("%s is not the archive with checksum %s", platform.URI, platform.SHA256)
		}
	}
}

func TestHelmRendersThePackagedChart(t *testing.T) {
	enterRelease(t)
	out := run(t, "helm", "template", "portdrift-1.2.3.tgz", "--set", "dashboards.enabled=true")
	if !strings.Contains(out, "portdrift-drift.json") {
		t.Errorf("the chart lacks its dashboards:\n%s", out)
	}
}

func TestBadPlatforms(t *testing.T) {
	t.Chdir("../..")
	for platforms, want := range map[string]string{"": "no platform", "linux": `"linux" is not OS/ARCH`} {
		_, err := release{compile: fakeCompile}.files(t.Context(), platforms)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", platforms, err, want)
		}
	}
}
