package source

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-billy/v5/util"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// A Checkout is a Git working tree on this machine.
type Checkout struct {
	// Root is its top folder, with no link in the path.
	Root string
	// Branches are the one that is checked out, and the default one of each remote.
	Branches []string
	remotes  []string
	// tracked holds the files of the index, and the folders above them.
	tracked map[string]bool
	// excludes are the ignore rules from outside the working tree.
	excludes []gitignore.Pattern
}

// FindCheckout returns the working tree that a file or folder is in, or nil.
func FindCheckout(name string) (*Checkout, error) {
	dir, err := filepath.Abs(name)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	for ; err == nil; dir = filepath.Dir(dir) {
		if _, missing := os.Lstat(filepath.Join(dir, ".git")); missing == nil {
			return openCheckout(dir)
		} else if filepath.Dir(dir) == dir {
			break
		}
	}
	return nil, nil // A name that does not exist is in none.
}

func openCheckout(root string) (*Checkout, error) {
	repository := gitDirsOf(root).storage()
	head, headErr := repository.Reference(plumbing.HEAD)
	config, configErr := repository.Config()
	index, indexErr := repository.Index()
	if err := cmp.Or(headErr, configErr, indexErr); err != nil {
		return nil, fmt.Errorf("read the Git checkout %s: %w", root, err)
	}
	c := &Checkout{Root: root, tracked: map[string]bool{}, excludes: excludesOf(repository)}
	if head.Target().IsBranch() {
		c.Branches = []string{head.Target().Short()}
	}
	for _, name := range slices.Sorted(maps.Keys(config.Remotes)) {
		c.Branches = append(c.Branches, defaultBranches(repository, name)...)
		for _, address := range config.Remotes[name].URLs {
			c.remotes = append(c.remotes, repositoryName(address))
		}
	}
	for _, entry := range index.Entries {
		for name := entry.Name; name != "." && !c.tracked[name]; name = path.Dir(name) {
			c.tracked[name] = true
		}
	}
	return c, nil
}

// defaultBranches returns the usual names where the clone has not recorded the remote's.
func defaultBranches(repository *filesystem.Storage, remote string) []string {
	head, err := repository.Reference(plumbing.NewRemoteHEADReferenceName(remote))
	if err != nil || head.Type() != plumbing.SymbolicReference {
		return []string{"main", "master"}
	}
	return []string{strings.TrimPrefix(head.Target().Short(), remote+"/")}
}

// excludesOf reads the user's own ignore rules, and the repository's. Most of these files do not exist.
func excludesOf(repository *filesystem.Storage) []gitignore.Pattern {
	home, _ := os.UserHomeDir()
	text, _ := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git", "ignore"))
	configured, _ := gitignore.LoadGlobalPatterns(osfs.New("/"))
	rules := append(appendRules(nil, string(text), nil), configured...)
	text, _ = util.ReadFile(repository.Filesystem(), "info/exclude")
	return appendRules(rules, string(text), nil)
}

// IsOf reports whether one of the checkout's remotes is that repository, by whatever protocol.
func (c *Checkout) IsOf(address string) bool {
	return address != "" && slices.Contains(c.remotes, repositoryName(address))
}

// repositoryName is an address without its protocol, user, port and suffix.
func repositoryName(address string) string {
	if !strings.Contains(address, "://") {
		address = "ssh://" + strings.Replace(address, ":", "/", 1)
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return address
	}
	return strings.ToLower(parsed.Hostname() + "/" + strings.TrimSuffix(strings.Trim(parsed.Path, "/"), ".git"))
}

// Folder is OpenFolder for a directory of the checkout, without the untracked files that a .gitignore
// names. Those are where people keep their private keys.
func (c *Checkout) Folder(dir, ignore string) (*Folder, error) {
	relative, err := filepath.Rel(c.Root, dir)
	if err != nil {
		return nil, err
	}
	relative = filepath.ToSlash(relative)
	tree := c.committable()
	if relative != "." && tree.ignores(relative, true) {
		return OpenFolder(dir, ignore) // It would otherwise seem empty.
	}
	fsys, err := fs.Sub(tree, relative)
	if err != nil {
		return nil, err
	}
	return openFolder(dir, fsys, ignore)
}

// committable lists what `git add .` would leave in the index.
type committable struct {
	fs.FS
	*Checkout
	rules map[string][]gitignore.Pattern // by folder, with those of the folders above
}

func (c *Checkout) committable() *committable {
	return &committable{FS: os.DirFS(c.Root), Checkout: c, rules: map[string][]gitignore.Pattern{}}
}

func (c *committable) ReadLink(name string) (string, error) { return fs.ReadLink(c.FS, name) }

func (c *committable) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(c.FS, name) }

func (c *committable) rulesOf(dir string) []gitignore.Pattern {
	rules, known := c.rules[dir]
	if known {
		return rules
	}
	var folder []string
	if dir == "." {
		rules = slices.Clone(c.excludes)
	} else {
		rules, folder = slices.Clone(c.rulesOf(path.Dir(dir))), strings.Split(dir, "/")
	}
	text, _ := fs.ReadFile(c.FS, path.Join(dir, ".gitignore"))
	c.rules[dir] = appendRules(rules, string(text), folder)
	return c.rules[dir]
}

func (c *committable) ignores(name string, isDir bool) bool {
	return !c.tracked[name] && gitignore.NewMatcher(c.rulesOf(path.Dir(name))).Match(strings.Split(name, "/"), isDir)
}

func (c *committable) ReadDir(dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(c.FS, dir)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return c.ignores(path.Join(dir, entry.Name()), entry.IsDir()) }), err
}
