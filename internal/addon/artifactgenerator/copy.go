package artifactgenerator

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	watcherv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/source"
)

// splitAlias takes "@alias/rest" apart.
func splitAlias(text string) (alias, rest string) {
	alias, rest, _ = strings.Cut(strings.TrimPrefix(text, "@"), "/")
	return alias, rest
}

func aliasesOf(artifact watcherv1.OutputArtifact) (aliases []string) {
	uses := []string{artifact.Revision, artifact.OriginRevision}
	for _, operation := range artifact.Copy {
		uses = append(uses, operation.From)
	}
	for _, use := range uses {
		alias, _ := splitAlias(use)
		if use != "" {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}

// tree is an artifact in the making. A name that ends in a slash is a folder.
type tree struct {
	content map[string][]byte
	copied  map[string]flux.Location
	size    int
}

// copying is one copy operation under way.
type copying struct {
	watcherv1.CopyOperation
	*tree
	from *flux.Files
	// base is the part of the source's path that an exclusion need not repeat.
	base string
}

func (t *tree) copy(operation watcherv1.CopyOperation, sources map[string]*flux.Files) error {
	alias, pattern := splitAlias(operation.From)
	target, to := splitAlias(operation.To)
	if pattern, to = path.Clean(pattern), path.Clean(to); target != "artifact" || !fs.ValidPath(to) {
		return fmt.Errorf("%s is not a path within @artifact/", operation.To)
	}
	for _, exclusion := range operation.Exclude {
		if !doublestar.ValidatePattern(exclusion) {
			return fmt.Errorf("the pattern %s is not valid", exclusion)
		}
	}
	c := &copying{CopyOperation: operation, tree: t, from: sources[alias], base: "."}
	if strings.ContainsAny(pattern, "*?[]") {
		return c.matches(pattern, to)
	}
	info, err := fs.Stat(c.from.FS(), pattern)
	switch {
	case err != nil:
		return fmt.Errorf("%s has no such file or folder; %s", c.from.Source, c.from.AdviceIfMissing())
	case c.Strategy == watcherv1.ExtractStrategy && (info.IsDir() || !isArchive(pattern)):
		return errors.New("only a .tar.gz or .tgz file can be extracted")
	case c.Strategy == watcherv1.ExtractStrategy:
		return c.extract(pattern, to)
	case info.IsDir():
		c.base = pattern
	case !strings.HasSuffix(c.To, "/") && !t.isFolder(to):
		return c.everything(pattern, to)
	}
	return c.everything(pattern, path.Join(to, path.Base(pattern)))
}

// matches copies what a pattern selects. As in Flux, only "folder/**" drops the folder from the paths.
func (c *copying) matches(pattern, to string) error {
	c.base, _ = doublestar.SplitPattern(pattern)
	names, err := doublestar.Glob(c.from.FS(), pattern, doublestar.WithFailOnIOErrors())
	if errors.Is(err, doublestar.ErrBadPattern) {
		return fmt.Errorf("the pattern is not valid: %w", err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", c.from.Source, err)
	}
	folder, isContents := strings.CutSuffix(pattern, "/**")
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "." || name == folder || c.excludes(name) }); len(names) == 0 {
		return fmt.Errorf("nothing in %s matches", c.from.Source)
	}
	slices.Sort(names)
	done := map[string]bool{}
	for _, name := range names {
		relative := name
		if isContents {
			relative = strings.TrimPrefix(name, folder+"/")
		}
		done[name] = true
		switch {
		case c.Strategy == watcherv1.ExtractStrategy && isArchive(name):
			err = c.extract(name, to)
		case c.Strategy != watcherv1.ExtractStrategy && !done[path.Dir(name)]:
			err = c.everything(name, path.Join(to, relative))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *copying) excludes(name string) bool {
	return slices.ContainsFunc(c.Exclude, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern, strings.TrimPrefix(name, c.base+"/")) ||
			(!strings.Contains(pattern, "/") && doublestar.MatchUnvalidated(pattern, path.Base(name)))
	})
}

// everything copies a file, or a folder with all that is in it.
func (c *copying) everything(root, to string) error {
	return fs.WalkDir(c.from.FS(), root, func(name string, entry fs.DirEntry, err error) error {
		target := path.Join(to, name)
		if root != "." {
			target = path.Join(to, strings.TrimPrefix(name, root))
		}
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != root && c.excludes(name):
			return fs.SkipDir
		case entry.IsDir() && target != ".":
			c.content[target+"/"], c.copied[target] = nil, c.from.Locate(name)
		case !entry.IsDir() && !c.excludes(name):
			c.copied[target] = c.from.Locate(name)
			return c.put(c.from.FS(), name, target)
		}
		return nil
	})
}

func (c *copying) put(from fs.FS, name, target string) error {
	data, err := fs.ReadFile(from, name)
	if old, exists := c.content[target]; err == nil && exists && c.Strategy == watcherv1.MergeStrategy {
		var base, over map[string]any
		if yaml.Unmarshal(old, &base) != nil || yaml.Unmarshal(data, &over) != nil {
			return fmt.Errorf("%s cannot be merged into %s, because one of them is not a YAML map", name, target)
		}
		data, err = yaml.Marshal(loader.MergeMaps(base, over))
	}
	if c.size += len(data); c.size > source.MaxUnpackedSize {
		return fmt.Errorf("the copies add up to more than the limit of %d MiB", source.MaxUnpackedSize>>20)
	}
	c.content[target] = data
	return err
}

func isArchive(name string) bool {
	return strings.HasSuffix(name, ".tar.gz") || strings.HasSuffix(name, ".tgz")
}

func (c *copying) extract(name, to string) error {
	data, err := fs.ReadFile(c.from.FS(), name)
	if err != nil {
		return err
	}
	archive, err := source.ArtifactFromArchive(data, "")
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return fs.WalkDir(archive.FS(), ".", func(inner string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return c.put(archive.FS(), inner, path.Join(to, inner))
	})
}

func (t *tree) isFolder(name string) bool {
	for other := range t.content {
		if strings.HasPrefix(other, name+"/") {
			return true
		}
	}
	return name == "."
}
