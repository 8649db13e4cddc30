package source

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5/util"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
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
	stored, err := gitDirsOf(root).storage().Config()
	if err != nil {
		return "", nil
	}
	for _, name := range append([]string{git.DefaultRemoteName}, slices.Sorted(maps.Keys(stored.Remotes))...) {
		if stored.Remotes[name] == nil {
			continue
		}
		for _, address := range stored.Remotes[name].URLs {
			// An address that cannot be parsed would keep its login.
			if found := repositoryName(address); !strings.Contains(found, "@") && !slices.Contains(repositories, found) {
				repositories = append(repositories, found)
			}
		}
	}
	return root, repositories
}

// InitCheckout makes a folder a checkout without commits, for which Remotes returns the given repositories. It
// ignores the given files and no others, whatever the user's own rules say.
func InitCheckout(root string, repositories, ignored []string) error {
	repository, err := git.PlainInit(root, false)
	if err != nil {
		return err
	}
	for i, name := range repositories {
		if _, err := repository.CreateRemote(&config.RemoteConfig{Name: fmt.Sprintf("remote-%03d", i), URLs: []string{"https://" + name}}); err != nil {
			return err
		}
	}
	rules, literal := []string{"!*"}, strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?")
	for _, name := range ignored {
		rules = append(rules, "/"+literal.Replace(name))
	}
	return util.WriteFile(gitDirsOf(root).storage().Filesystem(), "info/exclude", []byte(strings.Join(rules, "\n")), 0o600)
}
