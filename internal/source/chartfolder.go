package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/ignore"
)

// ChartFromPath reads a local archive, or packs a local folder with its
// file:// dependencies. The same content packs to the same bytes. It never
// uses the network.
func ChartFromPath(path string) (*Chart, error) {
	return installable(packer{open: openLocal}.chartAt(filepath.ToSlash(path)))
}

// ChartFromFolder is ChartFromPath that also fetches the dependencies missing
// from charts/, at the versions in Chart.lock. It writes nothing into the folder.
func (f *Fetcher) ChartFromFolder(ctx context.Context, path string) (*Chart, error) {
	fetch := func(ref ChartRef) (*Chart, error) { return f.anyChart(ctx, ref) }
	return installable(packer{open: openLocal, fetch: fetch}.chartAt(filepath.ToSlash(path)))
}

// ChartFromFS is ChartFromPath within fsys, which file:// dependencies cannot leave.
func ChartFromFS(fsys fs.FS, path string) (*Chart, error) {
	return installable(packer{open: openWithin(fsys)}.chartAt(rootedPath(path)))
}

// A packer turns chart folders into archives.
type packer struct {
	// open calls use with a file system and the place of name in it.
	open  func(name string, use func(fsys fs.FS, name string) error) error
	fetch func(ChartRef) (*Chart, error) // nil leaves remote dependencies missing
	above []string                       // the folders whose dependencies are being packed
	added *int                           // dependencies so far, at all levels
}

// maxDependencies bounds the work, which folders that share dependencies can double at each level.
const maxDependencies = 500

func openWithin(fsys fs.FS) func(string, func(fs.FS, string) error) error {
	return func(name string, use func(fs.FS, string) error) error {
		if !fs.ValidPath(name) {
			return fail(permanent, "the path leads outside the source")
		}
		return use(fsys, name)
	}
}

// rootedPath reads "/a", "./a" and "a" alike, as paths from a tree's top.
func rootedPath(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

// chartAt reads the archive, or packs the folder, of that name.
func (p packer) chartAt(name string) (*Chart, error) {
	var archive []byte
	var content files
	err := p.open(name, func(fsys fs.FS, name string) error {
		info, err := fs.Stat(fsys, name)
		switch {
		case err != nil:
		case info.IsDir():
			content, err = readChartFolder(fsys, name)
		default:
			archive, err = readRegular(fsys, name, info, newBudget(MaxChartSize))
		}
		return err
	})
	var c *Chart
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = fail(refused|missing, "%w; check the path", err)
	case err != nil:
	case content != nil:
		c, err = p.pack(name, content)
	default:
		c, err = parseChart(archive)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return c, nil
}

// pack adds the dependencies that charts/ lacks.
func (p packer) pack(dir string, content files) (*Chart, error) {
	c, err := chartOf(content)
	if err != nil {
		return nil, err
	}
	if slices.Contains(p.above, dir) || len(p.above) > maxNesting {
		return nil, fail(permanent, "the file:// dependencies form a cycle, or are nested deeper than the limit of %d", maxNesting)
	}
	if p.added == nil {
		p.added = new(int)
	}
	p.above = append(slices.Clone(p.above), dir)
	before, room := len(content), MaxChartSize
	for _, wanted := range missingDependencies(c.loaded) {
		if *p.added++; *p.added > maxDependencies {
			return nil, fail(permanent, "there are more dependencies than the limit of %d", maxDependencies)
		}
		sub, err := p.dependency(dir, wanted, c.loaded.Lock)
		if err != nil {
			return nil, fmt.Errorf("dependency %s: %w", wanted.Name, err)
		}
		if sub == nil {
			continue
		}
		if sub.Name != wanted.Name || wanted.Version != "" && !chartutil.IsCompatibleRange(wanted.Version, sub.Version) {
			return nil, fail(permanent, "dependency %s %s is in fact %s %s; correct Chart.yaml", wanted.Name, wanted.Version, sub.Name, sub.Version)
		}
		if room -= len(sub.Archive); room < 0 {
			return nil, tooLarge("the chart with its dependencies", MaxChartSize)
		}
		content["charts/"+sub.Name+"-"+sub.Version+".tgz"] = sub.Archive
		c.Mismatches = append(c.Mismatches, sub.Mismatches...)
	}
	if len(content) == before {
		return c, nil
	}
	return c.repacked(content)
}

// chartOf packs files and reads them back, so that every chart passes the same checks.
func chartOf(content files) (*Chart, error) {
	archive, err := content.pack("chart/")
	if err != nil {
		return nil, err
	}
	return parseChart(archive)
}

// dependency returns nil for one that this packer has no way to get.
func (p packer) dependency(dir string, wanted *chart.Dependency, lock *chart.Lock) (*Chart, error) {
	if place, ok := strings.CutPrefix(wanted.Repository, "file://"); ok {
		if !path.IsAbs(place) && !filepath.IsAbs(place) {
			place = path.Join(dir, place)
		}
		return p.chartAt(place)
	}
	if p.fetch == nil || !strings.Contains(wanted.Repository, "://") {
		return nil, nil
	}
	version, err := lockedVersion(wanted, lock)
	if err != nil {
		return nil, err
	}
	return p.fetch(ChartRef{Repo: wanted.Repository, Chart: wanted.Name, Version: version})
}

func lockedVersion(wanted *chart.Dependency, lock *chart.Lock) (string, error) {
	if lock == nil {
		return wanted.Version, nil
	}
	for _, locked := range lock.Dependencies {
		if locked != nil && locked.Name == wanted.Name && (wanted.Version == "" || chartutil.IsCompatibleRange(wanted.Version, locked.Version)) {
			return locked.Version, nil
		}
	}
	return "", fail(permanent, "Chart.lock has no version of it that Chart.yaml allows; run `helm dependency update`")
}

// readChartFolder reads what Helm would: all that .helmignore leaves, following links.
func readChartFolder(fsys fs.FS, dir string) (files, error) {
	fsys, err := fs.Sub(fsys, dir)
	if err != nil {
		return nil, err
	}
	if _, err := fs.Stat(fsys, "Chart.yaml"); errors.Is(err, fs.ErrNotExist) {
		return nil, fail(permanent, "the folder has no Chart.yaml; check the path")
	}
	rules, err := helmIgnoreRules(fsys)
	if err != nil {
		return nil, err
	}
	content, b := files{}, newBudget(MaxUnpackedSize)
	var folders []string
	filled := map[string]bool{}
	var visit fs.WalkDirFunc
	visit = func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		filled[path.Dir(name)] = true
		info, err := fs.Stat(fsys, name)
		if err != nil {
			// Its target is not looked at, so a rule for a file or for a folder of that name will do.
			if link, _ := entry.Info(); link != nil && (rules.Ignore(name, link) || rules.Ignore(name, asFolder{link})) {
				return nil
			}
			if IsPermanent(err) {
				return err
			}
			return fail(permanent, "%s is a link that is broken or loops; %s", name, linkAdvice)
		}
		switch ignored := rules.Ignore(name, info); {
		case ignored && entry.IsDir():
			return fs.SkipDir
		case ignored:
			return nil
		case entry.IsDir():
			folders = append(folders, name)
			return b.spend(name, 0)
		case info.IsDir() && leadsUp(fsys, name, info):
			return fail(permanent, "%s is a link that loops; delete it, or list it in .helmignore", name)
		case info.IsDir():
			return fs.WalkDir(fsys, name, visit)
		}
		content[name], err = readRegular(fsys, name, info, b)
		return err
	}
	if err := fs.WalkDir(fsys, ".", visit); err != nil {
		return nil, err
	}
	return content, checkChartFolder(content, slices.DeleteFunc(folders, func(name string) bool { return filled[name] }))
}

type asFolder struct{ fs.FileInfo }

func (asFolder) IsDir() bool { return true }

// leadsUp reports whether a link's target is one of the folders on the way to the link.
func leadsUp(fsys fs.FS, link string, target fs.FileInfo) bool {
	for link != "." {
		link = path.Dir(link)
		if above, err := fs.Stat(fsys, link); err == nil && os.SameFile(above, target) {
			return true
		}
	}
	return false
}

func helmIgnoreRules(fsys fs.FS) (*ignore.Rules, error) {
	var text []byte
	if info, err := fs.Stat(fsys, ignore.HelmIgnore); err == nil {
		if text, err = readRegular(fsys, ignore.HelmIgnore, info, newBudget(MaxValuesSize)); err != nil {
			return nil, err
		}
	} else if IsPermanent(err) {
		return nil, err // Without its rules, the chart would get files that they keep out.
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, fail(permanent, "%s: %w", ignore.HelmIgnore, err)
	}
	rules.AddDefaults()
	return rules, nil
}

func readRegular(fsys fs.FS, name string, info fs.FileInfo, b *budget) ([]byte, error) {
	if !info.Mode().IsRegular() {
		return nil, fail(permanent, "%s is not a regular file", name)
	}
	if err := b.spend(name, info.Size()); err != nil {
		return nil, err
	}
	return fs.ReadFile(fsys, name)
}
