package source

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	gitcache "github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

// gitDirs are where a working tree has its own state, and what it shares with the repository's other working trees.
type gitDirs struct{ own, common string }

func gitDirsOf(root string) gitDirs {
	follow := func(dir, file, prefix, otherwise string) string {
		text, err := os.ReadFile(filepath.Join(dir, file))
		if err != nil {
			return otherwise
		}
		target := strings.TrimSpace(strings.TrimPrefix(string(text), prefix))
		if filepath.IsAbs(target) {
			return target
		}
		return filepath.Join(dir, target)
	}
	own := follow(root, ".git", "gitdir:", filepath.Join(root, ".git"))
	return gitDirs{own, follow(own, "commondir", "", own)}
}

// storage is for the settings, the refs and the index. The library's Open would refuse extensions that
// change none of those, such as the one that a sparse checkout turns on.
func (d gitDirs) storage() *filesystem.Storage {
	return filesystem.NewStorage(dotgit.NewRepositoryFilesystem(osfs.New(d.own), osfs.New(d.common)), gitcache.NewObjectLRUDefault())
}
