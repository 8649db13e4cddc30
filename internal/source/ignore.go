package source

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
)

const (
	ignoreFile = ".sourceignore"

	// Flux's lists. The second holds only while a source has no rule of its own.
	alwaysIgnored    = ".git/ .gitignore .gitmodules .gitattributes"
	ignoredByDefault = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip " +
		".github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml " +
		".goreleaser.yml .sops.yaml .flux.yaml"

	maxIgnoreRules = 2_000
)

// A listing is a tree's files and folders, before ignore rules apply and before any is read.
type listing struct {
	entries []entry
	// links reads the target of each symbolic link.
	links  map[string]func() ([]byte, error)
	budget *budget
}

type entry struct {
	name string // ends in a slash for a folder
	size int64
	read func() ([]byte, error) // nil for a folder
}

// newListing has room for more than a tree may keep, since rules can drop most of it.
func newListing() *listing {
	l := &listing{links: map[string]func() ([]byte, error){}, budget: newBudget(MaxUnpackedSize)}
	l.budget.files *= 10
	return l
}

// listFS lists directories, regular files and links.
func listFS(fsys fs.FS) (*listing, error) {
	l := newListing()
	return l, fs.WalkDir(fsys, ".", func(name string, found fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case found.Name() == ".git" && found.IsDir():
			return fs.SkipDir
		case found.IsDir():
			return l.add(entry{name: name + "/"})
		case found.Name() != ".git" && found.Type()&fs.ModeSymlink != 0:
			return l.addLink(name, func() ([]byte, error) {
				target, err := fs.ReadLink(fsys, name)
				return []byte(filepath.ToSlash(target)), err
			})
		case found.Name() == ".git" || !found.Type().IsRegular():
			return nil
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		return l.add(entry{name, info.Size(), func() ([]byte, error) { return fs.ReadFile(fsys, name) }})
	})
}

func treeFromFS(fsys fs.FS, ignore string) (*tree, error) {
	l, err := listFS(fsys)
	if err != nil {
		return nil, err
	}
	return l.tree(ignore)
}

func (l *listing) add(e entry) error {
	l.entries = append(l.entries, e)
	return l.budget.spend(e.name, 0)
}

// kept returns what Flux's rules leave. extra comes last, and the last match wins.
func (l *listing) kept(extra string) ([]entry, error) {
	rules, err := l.matcher(extra)
	if err != nil {
		return nil, err
	}
	ignored := func(name string) bool {
		return rules.Match(strings.Split(strings.TrimSuffix(name, "/"), "/"), isFolder(name))
	}
	return l.followChartLinks(slices.DeleteFunc(slices.Clone(l.entries), func(e entry) bool { return ignored(e.name) }), ignored)
}

// tree packs the entries that are kept.
func (l *listing) tree(extra string) (*tree, error) {
	entries, err := l.kept(extra)
	if err != nil {
		return nil, err
	}
	content, b := files{}, newBudget(MaxUnpackedSize)
	for _, e := range entries {
		if content[e.name], err = e.load(b); err != nil {
			return nil, fmt.Errorf("%w; exclude unneeded files with %s", err, ignoreFile)
		}
	}
	archive, err := content.pack("")
	if err != nil {
		return nil, err
	}
	return parseTree(archive)
}

func (e entry) load(b *budget) ([]byte, error) {
	if err := b.spend(e.name, e.size); err != nil || e.read == nil {
		return nil, err
	}
	return e.read()
}

func (l *listing) matcher(extra string) (gitignore.Matcher, error) {
	var ruleFiles []entry
	for _, e := range l.entries {
		if e.read != nil && path.Base(e.name) == ignoreFile {
			ruleFiles = append(ruleFiles, e)
		}
	}
	// A folder's rules beat those of the folders above, whose paths are shorter.
	slices.SortStableFunc(ruleFiles, func(a, b entry) int { return cmp.Compare(len(a.name), len(b.name)) })

	var rules []gitignore.Pattern
	b := newBudget(1 << 20)
	for _, e := range ruleFiles {
		text, err := e.load(b)
		if err != nil {
			return nil, err
		}
		segments := strings.Split(e.name, "/")
		rules = appendRules(rules, string(text), segments[:len(segments)-1])
	}
	rules = appendRules(rules, extra, nil)
	if len(rules) > maxIgnoreRules {
		return nil, fail(permanent, "there are more ignore rules than the limit of %d", maxIgnoreRules)
	}
	builtIn := alwaysIgnored
	if len(rules) == 0 {
		builtIn += " " + ignoredByDefault
	}
	return gitignore.NewMatcher(append(appendRules(nil, strings.ReplaceAll(builtIn, " ", "\n"), nil), rules...)), nil
}

// appendRules stops one past the limit.
func appendRules(rules []gitignore.Pattern, text string, folder []string) []gitignore.Pattern {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if strings.TrimSpace(line) != "" && line[0] != '#' && len(rules) <= maxIgnoreRules {
			rules = append(rules, gitignore.ParsePattern(strings.TrimRight(line, "\r\n"), folder))
		}
	}
	return rules
}
