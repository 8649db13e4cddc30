package source

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// A diskChart is a chart's folder on this machine. A link in it may lead to the folder itself, or to
// what Git would commit of the checkout around it.
type diskChart struct {
	// dir is absolute, and has no link in it.
	dir      string
	checkout func() (*committable, error) // nil outside a checkout
}

func openLocal(name string, use func(fs.FS, string) error) error {
	name = filepath.FromSlash(name)
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return use(os.DirFS(filepath.Dir(name)), filepath.Base(name))
	}
	dir, err := filepath.Abs(name)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}
	return use(diskChart{dir, sync.OnceValues(func() (*committable, error) {
		checkout, err := FindCheckout(dir)
		if checkout == nil {
			return nil, err
		}
		return checkout.committable(), nil
	})}, ".")
}

// locate returns the file that a name stands for.
func (d diskChart) locate(name string) (string, error) {
	file, err := filepath.EvalSymlinks(filepath.Join(d.dir, filepath.FromSlash(name)))
	if err != nil {
		return "", err
	}
	if _, inside := pathWithin(d.dir, file); inside {
		return file, nil
	}
	checkout, err := d.checkout()
	if err != nil {
		return "", fail(permanent, "%s is a link that leads outside the chart: %w", name, err)
	}
	if checkout == nil {
		return "", fail(permanent, "%s is a link that leads outside the chart, which is in no Git checkout; %s", name, linkAdvice)
	}
	place, inside := pathWithin(checkout.Root, file)
	if !inside || slices.Contains(strings.Split(strings.ToLower(place), "/"), ".git") {
		return "", fail(permanent, "%s is a link that leads outside the checkout; %s", name, linkAdvice)
	}
	info, err := os.Stat(file)
	if err == nil && checkout.ignores(place, info.IsDir()) {
		return "", fail(permanent, "%s leads to %s, which is outside the chart and which Git ignores; %s", name, place, linkAdvice)
	}
	return file, err
}

const linkAdvice = "copy the file in, or list it in .helmignore"

// pathWithin returns the slash-separated path of a file from a folder.
func pathWithin(dir, file string) (name string, inside bool) {
	relative, err := filepath.Rel(dir, file)
	return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
}

func (d diskChart) Open(name string) (fs.File, error) {
	file, err := d.locate(name)
	if err != nil {
		return nil, err
	}
	return os.Open(file)
}

// Stat keeps a named pipe from being opened.
func (d diskChart) Stat(name string) (fs.FileInfo, error) {
	file, err := d.locate(name)
	if err != nil {
		return nil, err
	}
	return os.Stat(file)
}
