package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// files maps slash-separated paths to content. A path that ends in a slash is a folder.
type files map[string][]byte

func isFolder(name string) bool { return strings.HasSuffix(name, "/") }

func (f files) names() []string { return slices.Sorted(maps.Keys(f)) }

// digest depends on the names and the bytes alone, not on how they are packed.
func (f files) digest() string {
	hash := sha256.New()
	for _, name := range f.names() {
		_, _ = fmt.Fprintf(hash, "%d:%s%d:", len(name), name, len(f[name]))
		hash.Write(f[name])
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// pack writes a .tgz in name order, with fixed times, owners and modes.
func (f files) pack(prefix string) ([]byte, error) {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for _, name := range f.names() {
		header := &tar.Header{Name: prefix + name, Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(f[name])), ModTime: time.Unix(0, 0)}
		if isFolder(name) {
			header.Typeflag, header.Mode = tar.TypeDir, 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, fail(permanent, "%q cannot be packed: %w", name, err)
		}
		if _, err := w.Write(f[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), zipped.Close())
	return out.Bytes(), err
}

// A budget is what one chart or tree may still unpack to, nested archives included.
type budget struct {
	fileLimit int64
	bytes     int64
	files     int
	stream    io.LimitedReader // all that is inflated, since tar headers can be padded without end
}

func newBudget(fileLimit int64) *budget {
	return &budget{fileLimit: fileLimit, bytes: MaxUnpackedSize, files: MaxFiles, stream: io.LimitedReader{N: 2 * MaxUnpackedSize}}
}

// maxPathLength is Linux's, and keeps names from being a way around the limit on bytes.
const maxPathLength = 4096

// spend accounts for a file before it is read.
func (b *budget) spend(name string, size int64) error {
	b.bytes -= size + int64(len(name))
	b.files--
	switch {
	case len(name) > maxPathLength:
		return fail(permanent, "the path %.80q... is longer than the limit of %d bytes", name, maxPathLength)
	case size > b.fileLimit:
		return tooLarge("the file "+name, b.fileLimit)
	case b.bytes < 0:
		return tooLarge("the unpacked content", MaxUnpackedSize)
	case b.files < 0:
		return fail(permanent, "there are more files than the limit of %d", MaxFiles)
	}
	return nil
}

// unpack reads a .tgz into memory. Links and devices are only named, in others.
func unpack(archive []byte, b *budget) (content files, others []string, err error) {
	malformed := func(err error) error {
		if b.stream.N <= 0 {
			return tooLarge("the unpacked content", MaxUnpackedSize)
		}
		return fail(permanent, "not a gzipped tar archive, or a damaged one: %w", err)
	}
	zipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, nil, malformed(err)
	}
	b.stream.R = zipped
	content = files{}
	r := tar.NewReader(&b.stream)
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			// The checksum comes after the last file.
			zipped.Multistream(false)
			if _, err = io.Copy(io.Discard, &b.stream); err == nil && b.stream.N > 0 {
				return content, others, nil
			}
		}
		if err != nil {
			return nil, nil, malformed(err)
		}
		if err := b.spend(header.Name, max(header.Size, 0)); err != nil {
			return nil, nil, err
		}
		name, err := localName(header.Name)
		switch {
		case header.Typeflag == tar.TypeXGlobalHeader:
		case err != nil:
			return nil, nil, err
		case name == ".":
		case header.FileInfo().IsDir():
			content[name+"/"] = nil
		case header.Typeflag == tar.TypeReg, header.Typeflag == tar.TypeGNUSparse:
			content[name] = make([]byte, header.Size)
			if _, err := io.ReadFull(r, content[name]); err != nil {
				return nil, nil, malformed(err)
			}
		default:
			others = append(others, name)
		}
	}
}

var escapingPath = regexp.MustCompile(`^/|^[a-zA-Z]:/|(^|/)\.\.(/|$)`)

// localName cleans a path and refuses one that could leave its root on any system.
func localName(name string) (string, error) {
	slashed := strings.ReplaceAll(name, `\`, "/")
	if escapingPath.MatchString(slashed) {
		return "", fail(permanent, "the path %q leads outside its folder", name)
	}
	if slashed = path.Clean(slashed); !fs.ValidPath(slashed) {
		return "", fail(permanent, "the path %q is not valid UTF-8; rename it", name)
	}
	return slashed, nil
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }
