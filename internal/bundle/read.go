package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/source"
)

// A Bundle is an open file, all of which has been checked.
type Bundle struct {
	Config
	Summary

	file    *os.File
	entries map[string]*io.SectionReader
	files   fs.FS
}

// Open reads a whole file, and refuses one that is damaged or of a later format.
func Open(ctx context.Context, name string) (*Bundle, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	b := &Bundle{file: file, entries: map[string]*io.SectionReader{}}
	if err = b.scan(ctx); err == nil {
		err = b.load(ctx)
	}
	if err == nil {
		return b, nil
	}
	_ = file.Close()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case format.IsLater(err):
		return nil, fmt.Errorf("%s: %w", name, err)
	case errors.Is(err, errNoBundle):
		return nil, fmt.Errorf("%s is not a bundle; keelson bundle create makes one, and if this one was compressed, decompress it first", name)
	}
	return nil, fmt.Errorf("the bundle %s is damaged: %w; copy it again, or make a new one", name, err)
}

// Close closes the file.
func (b *Bundle) Close() error { return b.file.Close() }

var (
	errNoBundle  = errors.New("not a bundle")
	errTruncated = errors.New("it is truncated")
)

// scan finds the files of the tar, and checks each blob against its name.
func (b *Bundle) scan(ctx context.Context) error {
	info, err := b.file.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return errNoBundle
	}
	b.Size = info.Size()
	whole := io.NewSectionReader(b.file, 0, b.Size)
	archive, end := tar.NewReader(whole), int64(0)
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && b.Size >= end+2*blockSize:
			return b.checkEmpty(end, b.Size)
		case err != nil && end == 0:
			return errNoBundle
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errTruncated
		case err != nil:
			return err
		}
		offset, _ := whole.Seek(0, io.SeekCurrent) // It cannot fail.
		if end = offset + padded(header.Size); end > b.Size {
			return errTruncated
		}
		if err := errors.Join(b.checkChecksum(offset-blockSize), b.admit(ctx, header, offset), b.checkEmpty(offset+header.Size, end)); err != nil {
			return err
		}
	}
}

func (b *Bundle) admit(ctx context.Context, header *tar.Header, offset int64) error {
	name := path.Clean(header.Name)
	switch {
	case !fs.ValidPath(name), header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir:
		return fmt.Errorf("it has the unsafe path %q", header.Name)
	case header.Typeflag == tar.TypeDir:
		return nil
	case b.entries[name] != nil:
		return fmt.Errorf("it has %q twice", name)
	}
	b.entries[name] = io.NewSectionReader(b.file, offset, header.Size)
	if name == ocispec.ImageIndexFile || name == ocispec.ImageLayoutFile {
		return nil
	}
	wanted := digest.NewDigestFromEncoded(digest.SHA256, path.Base(name))
	if wanted.Validate() != nil || name != blobPath(wanted) {
		return nil //nolint:nilerr // Nothing reads it, and a later format may have other files.
	}
	found, err := digest.FromReader(interruptible{ctx, b.open(name)})
	if err == nil && found != wanted {
		err = fmt.Errorf("the blob %s does not have its digest", wanted)
	}
	return err
}

// checkChecksum looks at the end of a header's checksum field, which neither that checksum nor package tar covers.
func (b *Bundle) checkChecksum(header int64) error {
	const lastByte = 155
	var last [1]byte
	if _, err := b.file.ReadAt(last[:], header+lastByte); err != nil || (last[0] != ' ' && last[0] != 0) {
		return tar.ErrHeader
	}
	return nil
}

// checkEmpty checks the padding, which no digest covers.
func (b *Bundle) checkEmpty(from, to int64) error {
	const mostPadding = 1 << 20
	padding := make([]byte, min(to-from, mostPadding))
	if _, err := b.file.ReadAt(padding, from); err != nil {
		return err
	}
	if to-from > mostPadding || len(bytes.Trim(padding, "\x00")) > 0 {
		return fmt.Errorf("it has stray bytes after offset %d", from)
	}
	return nil
}

type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// load reads the config, and checks that all it names is there.
func (b *Bundle) load(ctx context.Context) error {
	own, manifest, err := b.ownManifest(ctx)
	if err != nil {
		return err
	}
	b.Digest = own.Digest.String()
	config, err := b.read(blobPath(manifest.Config.Digest), maxJSON)
	if err != nil {
		return err
	}
	if err := (format.Record{Name: "the bundle", Version: configFormat}).Decode(config, &b.Config); format.IsLater(err) {
		return err
	} else if err != nil {
		return errors.New("its config cannot be read")
	}
	index, _ := b.read(ocispec.ImageIndexFile, maxJSON) // ownManifest has read it.
	layout, _ := b.read(ocispec.ImageLayoutFile, maxJSON)
	if wanted, err := indexFile(own, b.Images); err != nil || !bytes.Equal(index, wanted) || string(layout) != layoutFile {
		return errors.New("its index.json or oci-layout is not as it was written")
	}
	blobs := append(slices.Clone(manifest.Layers), manifest.Config)
	for _, image := range b.Images {
		if _, err := parseImage(image.Name); err != nil {
			return err
		}
		parts, err := walk(ctx, image.Manifest, b.readManifest)
		if err != nil {
			return fmt.Errorf("image %s: %w", image.Name, err)
		}
		blobs = append(blobs, parts...)
	}
	if err := b.checkPresent(blobs); err != nil {
		return err
	}
	return b.loadFolder(manifest)
}

func (b *Bundle) ownManifest(ctx context.Context) (own ocispec.Descriptor, manifest ocispec.Manifest, err error) {
	if b.entries[ocispec.ImageIndexFile] == nil && b.entries[ocispec.ImageLayoutFile] == nil {
		return own, manifest, errNoBundle
	}
	var index ocispec.Index
	data, err := b.read(ocispec.ImageIndexFile, maxJSON)
	if err != nil || json.Unmarshal(data, &index) != nil {
		return own, manifest, errors.New("its index.json cannot be read")
	}
	at := slices.IndexFunc(index.Manifests, func(d ocispec.Descriptor) bool { return d.Annotations[ocispec.AnnotationRefName] == Tag })
	if at < 0 {
		return own, manifest, fmt.Errorf("it has no manifest named %q, so it may be some other OCI layout", Tag)
	}
	own = index.Manifests[at]
	if data, err = b.readManifest(ctx, own); err != nil {
		return own, manifest, err
	}
	if json.Unmarshal(data, &manifest) != nil || manifest.ArtifactType != artifactType || manifest.Config.Digest.Validate() != nil {
		return own, manifest, errNoBundle
	}
	return describe(ocispec.MediaTypeImageManifest, data), manifest, nil
}

func (b *Bundle) checkPresent(blobs []ocispec.Descriptor) error {
	for _, blob := range blobs {
		if blob.Digest.Validate() != nil || b.entries[blobPath(blob.Digest)] == nil || b.entries[blobPath(blob.Digest)].Size() != blob.Size {
			return fmt.Errorf("it lacks the blob %.80s", blob.Digest)
		}
	}
	return nil
}

func (b *Bundle) loadFolder(manifest ocispec.Manifest) error {
	digests := b.contentDigests()
	if len(manifest.Layers) != 1+len(digests) {
		return errors.New("its layers are not those that its config names")
	}
	for i, pinned := range digests {
		if manifest.Layers[1+i].Digest.String() != pinned {
			return fmt.Errorf("it lacks the blob %.80s", pinned)
		}
	}
	archive, err := b.Content(manifest.Layers[0].Digest.String())
	if err != nil {
		return err
	}
	folder, err := source.ArtifactFromArchive(archive, "")
	if err != nil {
		return fmt.Errorf("its folder: %w", err)
	}
	b.files = folder.FS()
	return b.Folder.check(b.files)
}

// open returns a reader of its own for a file that exists.
func (b *Bundle) open(name string) *io.SectionReader {
	return io.NewSectionReader(b.entries[name], 0, b.entries[name].Size())
}

func (b *Bundle) read(name string, limit int64) ([]byte, error) {
	switch entry := b.entries[name]; {
	case entry == nil:
		return nil, fmt.Errorf("it lacks %s", name)
	case entry.Size() > limit:
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return io.ReadAll(b.open(name))
}

func (b *Bundle) readManifest(_ context.Context, manifest ocispec.Descriptor) ([]byte, error) {
	if err := b.checkPresent([]ocispec.Descriptor{manifest}); err != nil {
		return nil, err
	}
	return b.read(blobPath(manifest.Digest), maxJSON)
}

// Content returns the chart, source files or remote resource with a digest that the config names.
func (b *Bundle) Content(pinned string) ([]byte, error) {
	data, err := b.read(blobPath(digest.Digest(pinned)), source.MaxDownloadSize)
	if err == nil && digest.FromBytes(data).String() != pinned {
		return nil, errors.New("the bundle has changed while it was being read")
	}
	return data, err
}
