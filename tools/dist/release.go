package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/portdrift/portdrift/tools/internal/pack"
)

type release struct {
	version, url string
	compile      pack.Compiler
}

type archive struct {
	pack.File
	platform pack.Platform
}

func (r release) files(ctx context.Context, platforms string) ([]pack.File, error) {
	licence, err := pack.Licence()
	if err != nil {
		return nil, err
	}
	var archives []archive
	var files []pack.File
	for text := range strings.FieldsSeq(platforms) {
		platform, err := pack.ParsePlatform(text)
		if err != nil {
			return nil, err
		}
		file, err := r.archive(ctx, platform, licence)
		if err != nil {
			return nil, err
		}
		archives = append(archives, archive{file, platform})
		files = append(files, file)
	}
	if len(archives) == 0 {
		return nil, errors.New("no platform was given")
	}
	chart, err := r.chart(licence)
	if err != nil {
		return nil, err
	}
	manifest, err := r.krew(archives)
	if err != nil {
		return nil, err
	}
	files = append(files, chart, manifest)
	return append(files, checksums(files)), nil
}

func (r release) archive(ctx context.Context, platform pack.Platform, licence pack.File) (pack.File, error) {
	programs, compress, suffix := []pack.Program{pack.Command}, pack.TarGz, "tar.gz"
	switch platform.OS {
	case "linux":
		programs = append(programs, pack.Agent, pack.Aggregator)
	case "windows":
		compress, suffix = pack.Zip, "zip"
	}
	members := []pack.File{licence}
	for _, program := range programs {
		executable, err := r.compile(ctx, program, platform)
		if err != nil {
			return pack.File{}, err
		}
		members = append(members, executable)
	}
	data, err := compress(members...)
	return pack.File{Name: fmt.Sprintf("portdrift_%s_%s_%s.%s", r.version, platform.OS, platform.Arch, suffix), Data: data}, err
}

// chart does the work of `helm package`, so that a release needs Go alone.
func (r release) chart(licence pack.File) (pack.File, error) {
	source := os.DirFS("deploy/chart")
	var members []pack.File
	err := fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		data, err := fs.ReadFile(source, path)
		members = append(members, pack.File{Name: "portdrift/" + path, Data: data})
		return err
	})
	if err != nil {
		return pack.File{}, err
	}
	licence.Name = "portdrift/" + licence.Name
	data, err := pack.TarGz(append(members, licence)...)
	return pack.File{Name: "portdrift-" + r.version + ".tgz", Data: data}, err
}

// checksums is in the format of sha256sum.
func checksums(files []pack.File) pack.File {
	var text []byte
	for _, file := range files {
		text = fmt.Appendf(text, "%s  %s\n", digest(file), file.Name)
	}
	return pack.File{Name: "checksums.txt", Data: text}
}

func digest(file pack.File) string { return fmt.Sprintf("%x", sha256.Sum256(file.Data)) }
