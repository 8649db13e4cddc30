// Package scaffold writes the starting folder of `keelson init`.
package scaffold

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// The names of the files that Write makes.
const (
	ExampleFile = "example.yaml"
	RootFile    = "root.yaml"
)

//go:embed example.yaml
var example []byte

// Result says what Write has done.
type Result struct {
	// Created holds the paths of the new files.
	Created []string
	// KustomizationFile is the path of the folder's own kustomization.yaml, which must list the root, or "".
	KustomizationFile string
}

type file struct {
	name string
	data []byte
}

// Write gives a folder an example, unless it has manifests already, and the root, unless that is nil.
// It overwrites nothing, and after an error none of its files is left.
func Write(dir string, root *Root) (Result, error) {
	var files []file
	if root != nil {
		data, err := root.manifests()
		if err != nil {
			return Result{}, err
		}
		files = append(files, file{RootFile, data})
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return Result{}, err
	}
	found, err := survey(dir)
	switch {
	case err != nil:
		return Result{}, err
	case !found.manifests:
		files = append(files, file{ExampleFile, example})
	case root == nil:
		return Result{}, fmt.Errorf("%s already has manifests; name a new folder, or pass --git URL to make a cluster follow this one", dir)
	}

	result := Result{KustomizationFile: found.kustomization}
	for _, f := range files {
		path := filepath.Join(dir, f.name)
		if err := create(path, f.data); err != nil {
			for _, created := range result.Created {
				err = errors.Join(err, os.Remove(created))
			}
			return Result{}, err
		}
		result.Created = append(result.Created, path)
	}
	return result, nil
}

// contents is what a folder holds before Write.
type contents struct {
	manifests     bool
	kustomization string
}

// survey goes by file names, and like package manifest skips those that start with a dot.
func survey(dir string) (found contents, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		switch {
		case err != nil:
			return fmt.Errorf("read %s: %w", dir, err)
		case entry.IsDir() && hidden:
			return fs.SkipDir
		case entry.IsDir() || hidden:
		case manifest.IsKustomizationFile(name):
			found.manifests, found.kustomization = true, filepath.Join(dir, name)
		case manifest.HasManifestExtension(name):
			found.manifests = true
		}
		return nil
	})
	return found, err
}

// create also refuses a symbolic link, even a broken one.
func create(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists, and init overwrites nothing; edit it, or remove it first", path)
	}
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
