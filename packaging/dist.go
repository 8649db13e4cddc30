package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/keelson-dev/keelson/charts"
	"github.com/keelson-dev/keelson/internal/source"
)

// epoch dates every packed file, so that archives are reproducible. Zip has no earlier date.
var epoch = time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)

type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// dist writes an archive for each platform, the chart, and their checksums as sha256sum reads them.
func (j *job) dist(ctx context.Context) error {
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return err
	}
	var checksums []byte
	publish := func(name string, content []byte) error {
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(content), name)
		return j.write(name, content)
	}
	for _, platform := range j.platforms {
		name, extension, pack := "keelson", ".tar.gz", packTar
		if strings.HasPrefix(platform, "windows/") {
			name, extension, pack = "keelson.exe", ".zip", packZip
		}
		if err := j.withProgram(ctx, platform, func(path string) error {
			program, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			var archive bytes.Buffer
			if err := pack(&archive, file{name, 0o755, program}, file{"LICENSE", 0o644, license}); err != nil {
				return err
			}
			return publish(j.fileName("keelson", platform)+extension, archive.Bytes())
		}); err != nil {
			return err
		}
	}
	chart, err := source.ChartFromFS(charts.Files, "keelson")
	if err != nil {
		return err
	}
	if err := publish(chart.Name+"-"+chart.Version+".tgz", chart.Archive); err != nil {
		return err
	}
	return j.write("checksums.txt", checksums)
}

func packTar(w io.Writer, files ...file) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Mode: int64(f.mode), Size: int64(len(f.content)), ModTime: epoch}); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func packZip(w io.Writer, files ...file) error {
	archive := zip.NewWriter(w)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: epoch}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
