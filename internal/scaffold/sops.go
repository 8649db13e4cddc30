package scaffold

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/keelson-dev/keelson/internal/sops"
)

const (
	sopsConfig = ".sops.yaml"
	// maxEncryptedSize is the most that package sops reads.
	maxEncryptedSize = 5 << 20
)

// usesSOPS reports whether a folder has an encrypted file, or a .sops.yaml in it or above it in its checkout.
// It passes over what cannot be read, which Write reports.
func usesSOPS(dir string) (found bool) {
	files := os.DirFS(dir)
	_ = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case found:
			return fs.SkipAll
		case err == nil && entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case err == nil:
			found = entry.Name() == sopsConfig || isEncrypted(files, name)
		}
		return nil
	})
	return found || hasConfigAbove(dir)
}

func isEncrypted(files fs.FS, name string) bool {
	if info, err := fs.Stat(files, name); err != nil || !info.Mode().IsRegular() || info.Size() > maxEncryptedSize {
		return false
	}
	data, _ := fs.ReadFile(files, name)
	_, err := new(sops.Decrypter).File(name, data) // Without keys, only a file in clear passes.
	return err != nil
}

func hasConfigAbove(dir string) bool {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	found := false
	for dir, _ = filepath.Abs(dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if found = found || has(sopsConfig); has(".git") {
			return found
		}
	}
	return false
}
