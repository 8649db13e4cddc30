package source

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5"
)

// Remotes returns the top folder of the Git checkout that holds dir, and the repositories of its remotes
// without protocol and login, that of "origin" first. It returns none if there is no checkout that can be read.
func Remotes(dir string) (root string, repositories []string) {
	for root = dir; ; root = filepath.Dir(root) {
		if _, err := os.Lstat(filepath.Join(root, ".git")); err == nil {
			break
		} else if filepath.Dir(root) == root {
			return "", nil
		}
	}
	config, err := gitDirsOf(root).storage().Config()
	if err != nil {
		return "", nil
	}
	for _, name := range append([]string{git.DefaultRemoteName}, slices.Sorted(maps.Keys(config.Remotes))...) {
		if config.Remotes[name] == nil {
			continue
		}
		for _, address := range config.Remotes[name].URLs {
			// An address that cannot be parsed would keep its login.
			if found := repositoryName(address); !strings.Contains(found, "@") && !slices.Contains(repositories, found) {
				repositories = append(repositories, found)
			}
		}
	}
	return root, repositories
}
