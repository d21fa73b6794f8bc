package pack

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"time"
)

// epoch is the date of every file: the earliest that a zip archive can hold.
var epoch = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

// File is a member of an archive.
type File struct {
	Name       string
	Data       []byte
	Executable bool
}

func (f File) mode() fs.FileMode {
	if f.Executable {
		return 0o755
	}
	return 0o644
}

// Licence reads the licence from the current directory.
func Licence() (File, error) {
	data, err := os.ReadFile("LICENSE")
	return File{Name: "LICENSE", Data: data}, err
}

// TarGz returns a compressed tar archive of the files.
func TarGz(files ...File) ([]byte, error) {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, file := range files {
		header := tar.Header{Name: file.Name, Mode: int64(file.mode()), Size: int64(len(file.Data)), ModTime: epoch}
		if err := archive.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return out.Bytes(), err
}

// Zip returns a zip archive of the files.
func Zip(files ...File) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, file := range files {
		header := zip.FileHeader{Name: file.Name, Method: zip.Deflate, Modified: epoch}
		header.SetMode(file.mode())
		member, err := archive.CreateHeader(&header)
		if err != nil {
			return nil, err
		}
		if _, err := member.Write(file.Data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}
