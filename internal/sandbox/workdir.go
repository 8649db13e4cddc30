package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const (
	workDirPrefix = "keelson-sandbox-"
	lockFile      = "lock"
	// claimFile appears once the lock is held, so that a folder still being made is not taken for abandoned.
	claimFile = "claimed"
)

// workDir is the temporary folder of one cluster, locked for as long as its owner lives.
type workDir struct {
	root string
	lock *flock.Flock
}

func newWorkDir() (*workDir, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	removeAbandoned(parent)
	root, err := os.MkdirTemp(parent, workDirPrefix)
	if err != nil {
		return nil, err
	}
	dir := openWorkDir(root)
	if err := errors.Join(dir.lock.Lock(), dir.write(claimFile, nil)); err != nil {
		return nil, errors.Join(err, dir.remove())
	}
	return dir, nil
}

func openWorkDir(root string) *workDir {
	return &workDir{root: root, lock: flock.New(filepath.Join(root, lockFile))}
}

// removeAbandoned deletes the folders of sandboxes that were killed. It does what it can: some may be other users'.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), workDirPrefix) {
			continue
		}
		dir := openWorkDir(filepath.Join(parent, entry.Name()))
		if !exists(dir.path(claimFile)) {
			continue
		}
		if free, _ := dir.lock.TryLock(); free {
			_ = dir.remove()
		}
	}
}

func (d *workDir) path(name string) string { return filepath.Join(d.root, name) }

func (d *workDir) write(name string, data []byte) error {
	return os.WriteFile(d.path(name), data, 0o600)
}

// remove withdraws the claim before the lock, which must go before the folder because Windows keeps open files.
func (d *workDir) remove() error {
	_ = os.Remove(d.path(claimFile))
	return errors.Join(d.lock.Close(), os.RemoveAll(d.root))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
