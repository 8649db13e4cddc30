package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

func FuzzIndex(f *testing.F) {
	f.Add("apiVersion: v1\nentries:\n  app:\n  - version: 2.0.0\n    urls:\n    - app.tgz\n  other:\n  - {version: 1.10, urls: [old.tgz]}\n")
	f.Add(`{"apiVersion": "v1", "entries": {"app": [{"version": "2.0.0"}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		idx, err := parseIndex([]byte(text))
		if (idx == nil) == (err == nil) {
			t.Fatalf("an index of %v, with the error %v", idx, err)
		} else if err != nil {
			return
		}
		for _, entries := range idx.charts {
			_, _ = entries() // They are decoded on demand.
		}
	})
}

// The input is the tar stream, since nearly any change to a compressed one only breaks its checksum.
func FuzzArchive(f *testing.F) {
	var seed bytes.Buffer
	archive := tar.NewWriter(&seed)
	if err := errors.Join(archive.AddFS(fstest.MapFS{
		"app/Chart.yaml":       {Data: []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n")},
		"app/templates/a.yaml": {Data: []byte("kind: ConfigMap\n")},
		"app/link":             {Data: []byte("templates/a.yaml"), Mode: fs.ModeSymlink},
	}), archive.Close()); err != nil {
		f.Fatal(err)
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, stream []byte) {
		var packed bytes.Buffer
		writer, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
		_, _ = writer.Write(stream)
		writer.Close()
		if chart, err := ChartFromArchive(packed.Bytes()); err == nil && chart.Name == "" {
			t.Error("a chart has no name")
		}
		artifact, err := ArtifactFromArchive(packed.Bytes(), "revision")
		if err != nil {
			return
		}
		_ = fs.WalkDir(artifact.FS(), ".", func(path string, _ fs.DirEntry, _ error) error {
			if !fs.ValidPath(path) || strings.HasPrefix(path, "../") {
				t.Errorf("the tree has the path %q", path)
			}
			return nil
		})
	})
}

func FuzzGitAnswers(f *testing.F) {
	f.Add([]byte("001e# service=git-upload-pack\n00000044" + strings.Repeat("a", 40) + " refs/heads/main\x00shallow\n0000"))
	f.Add([]byte("PACK\x00\x00\x00\x02\x00\x00\x00\x01\x30\x78\x9c\x03\x00\x00\x00\x00\x01" + strings.Repeat("\x00", 20)))
	f.Fuzz(func(t *testing.T, answer []byte) {
		if refs, err := decodeRefs(answer); refs == nil && err == nil {
			t.Error("neither references nor an error")
		}
		if objects, err := parsePack(answer); objects == nil && err == nil {
			t.Error("neither objects nor an error")
		}
	})
}
