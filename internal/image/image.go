// Package image builds container images from static programs, with no container engine and no base image.
// The same input gives the same digest.
package image

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Spec describes an image around one program.
type Spec struct {
	// Program is the local path of a statically linked Linux program. It decides the image's platform.
	Program string
	// Path is where the program goes in the image.
	Path string
	// Links are further paths that lead to the program.
	Links []string
	// Libraries are local files that go to the same paths in the image: the loader and libraries of a program
	// that is not quite static.
	Libraries []string
	// Files holds the content of other files, by path.
	Files map[string][]byte
	// Config says how a container starts.
	Config v1.Config
}

// Build makes an image of two layers, so that images that differ only in their program share the rest.
// It always has a /tmp that any user may write to.
func Build(spec Spec) (v1.Image, error) {
	program, err := os.ReadFile(spec.Program)
	if err != nil {
		return nil, err
	}
	arch, err := architecture(program, spec.Libraries)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", spec.Program, err)
	}
	rest := tree{"tmp": {kind: tar.TypeDir, mode: 0o1777}}
	for name, content := range spec.Files {
		rest.add(name, entry{kind: tar.TypeReg, mode: 0o644, content: content})
	}
	for _, name := range spec.Libraries {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		rest.add(name, entry{kind: tar.TypeReg, mode: 0o755, content: content})
	}
	for _, name := range spec.Links {
		rest.add(name, entry{kind: tar.TypeSymlink, mode: 0o777, target: spec.Path})
	}
	top := tree{}
	top.add(spec.Path, entry{kind: tar.TypeReg, mode: 0o755, content: program})

	built, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: spec.Config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	for _, files := range []tree{rest, top} {
		layer, err := files.layer()
		if err != nil {
			return nil, err
		}
		if built, err = mutate.AppendLayers(built, layer); err != nil {
			return nil, err
		}
	}
	return built, nil
}

// architecture refuses a program that could not start in an image with no libraries.
func architecture(program []byte, libraries []string) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return "", fmt.Errorf("not a Linux program: %w", err)
	}
	if len(libraries) == 0 && slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("needs a dynamic loader, which the image lacks; link it statically (for Go, CGO_ENABLED=0)")
	}
	switch file.Machine {
	case elf.EM_X86_64:
		return "amd64", nil
	case elf.EM_AARCH64:
		return "arm64", nil
	default:
		return "", fmt.Errorf("built for %s; only amd64 and arm64 are supported", file.Machine)
	}
}

type entry struct {
	kind    byte
	mode    int64
	content []byte
	target  string
}

// tree holds the entries of a layer by their paths, which have no leading slash.
type tree map[string]entry

func (t tree) add(name string, e entry) {
	name = strings.TrimPrefix(path.Clean("/"+name), "/")
	t[name] = e
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, present := t[dir]; !present {
			t[dir] = entry{kind: tar.TypeDir, mode: 0o755}
		}
	}
}

func (t tree) layer() (v1.Layer, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		e := t[name]
		header := &tar.Header{Name: name, Typeflag: e.kind, Mode: e.mode, Size: int64(len(e.content)), Linkname: e.target, ModTime: time.Unix(0, 0)}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	}, tarball.WithCompressedCaching)
}
