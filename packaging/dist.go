package main

import (
	"bytes"
	"context"
	"os"
	"strings"

	"github.com/keelson-dev/keelson/charts"
)

// dist writes an archive for each platform, the chart, and their checksums. None has a default image.
func (j *job) dist(ctx context.Context) error {
	for _, platform := range j.platforms {
		if err := j.withProgram(ctx, platform, "", func(program string) error { return j.writeArchive(platform, program) }); err != nil {
			return err
		}
	}
	chart, err := packChart(charts.Files)
	if err != nil {
		return err
	}
	if err := j.write(chart.fileName(), chart.archive); err != nil {
		return err
	}
	return j.writeChecksums()
}

// writeArchive packs a program with its licence.
func (j *job) writeArchive(platform, path string) error {
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	name, extension, pack := "keelson", ".tar.gz", packTarGzip
	if strings.HasPrefix(platform, "windows/") {
		name, extension, pack = "keelson.exe", ".zip", packZip
	}
	var archive bytes.Buffer
	if err := pack(&archive, file{name, 0o755, program}, file{"LICENSE", 0o644, license}); err != nil {
		return err
	}
	return j.write(j.fileName("keelson", platform)+extension, archive.Bytes())
}
