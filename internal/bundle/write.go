package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

const (
	// blockSize is tar's. An archive ends with two empty blocks.
	blockSize = 512
	// parallelBlobs is how many are transferred at once.
	parallelBlobs = 4
)

// A Draft is a bundle that has yet to be written.
type Draft struct {
	Config
	// Archive is the packed folder.
	Archive []byte
	// Content holds the charts, source files and remote resources, by their digests.
	Content map[string][]byte

	// blobs are those of the images.
	blobs map[digest.Digest]entry
}

// An entry is one file of the layout.
type entry struct {
	size int64
	// write gives the content. It calls from for each attempt.
	write func(ctx context.Context, from func() io.Writer) error
}

func inMemory(data []byte) entry {
	return entry{int64(len(data)), func(_ context.Context, from func() io.Writer) error {
		_, err := from().Write(data)
		return err
	}}
}

// Summary tells of a bundle's file.
type Summary struct {
	// Digest is that of the bundle's own manifest, which covers all else.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}

// Write creates or replaces a file. After an error it is as it was.
func (d *Draft) Write(ctx context.Context, name string) (summary Summary, err error) {
	own, files, err := d.layout()
	if err != nil {
		return summary, err
	}
	file, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".partial-")
	if err != nil {
		return summary, err
	}
	defer func() { _ = os.Remove(file.Name()) }() // It is gone after the rename.
	summary.Digest = own.Digest.String()
	if summary.Size, err = writeTar(ctx, file, files); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return summary, err
	}
	return summary, os.Rename(file.Name(), name)
}

// layout returns the bundle's own manifest, and all files by their paths.
func (d *Draft) layout() (own ocispec.Descriptor, files map[string]entry, err error) {
	files = map[string]entry{ocispec.ImageLayoutFile: inMemory([]byte(layoutFile))}
	for id, blob := range d.blobs {
		files[blobPath(id)] = blob
	}
	add := func(mediaType, title string, data []byte) ocispec.Descriptor {
		blob := describe(mediaType, data)
		if title != "" {
			blob.Annotations = map[string]string{ocispec.AnnotationTitle: title} // With it, oras pull writes the file.
		}
		files[blobPath(blob.Digest)] = inMemory(data)
		return blob
	}
	d.Format = configFormat
	config, err := json.Marshal(d.Config)
	if err != nil {
		return own, nil, err
	}
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, ArtifactType: artifactType,
		Config: add(configMediaType, "", config), Layers: []ocispec.Descriptor{add(folderMediaType, "folder.tar.gz", d.Archive)},
	}
	for _, pinned := range d.contentDigests() {
		manifest.Layers = append(manifest.Layers, add(contentMediaType, digest.Digest(pinned).Encoded(), d.Content[pinned]))
	}
	data, err := json.Marshal(manifest)
	if err != nil {
		return own, nil, err
	}
	own = add(ocispec.MediaTypeImageManifest, "", data)
	index, err := indexFile(own, d.Images)
	files[ocispec.ImageIndexFile] = inMemory(index)
	return own, files, err
}

// writeTar writes the files in name order, with fixed times, owners and modes. Each has its place from
// its size, so several are written at once.
func writeTar(ctx context.Context, file *os.File, files map[string]entry) (size int64, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBlobs)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		var header bytes.Buffer
		e, start := files[name], size
		unfit := tar.NewWriter(&header).WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644, Size: e.size, ModTime: time.Unix(0, 0)})
		offset := start + int64(header.Len())
		size = offset + padded(e.size)
		group.Go(func() error {
			if unfit != nil {
				return fmt.Errorf("%s: %w", name, unfit)
			}
			if _, err := file.WriteAt(header.Bytes(), start); err != nil {
				return err
			}
			return e.write(ctx, func() io.Writer { return io.NewOffsetWriter(file, offset) })
		})
	}
	size += 2 * blockSize
	return size, errors.Join(group.Wait(), file.Truncate(size))
}

func padded(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }
