package addonslayer

import (
	"path/filepath"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/manifest"
)

// Preview implements addon.Previewer.
func (f *Frontend) Preview(unit *addon.Unit) addon.Preview {
	if m, built := unit.Memo.(*memo); built && m.content != nil {
		return m.content.preview
	}
	return addon.Preview{}
}

// notePreview tells the checks before an apply where an object of the folder is written.
func (b *build) notePreview(c *content, o manifest.Object, admitted bool) {
	preflight, inPreflight := b.env.(addon.PreflightEnv)
	if !inPreflight {
		return
	}
	source := b.sourceOf(b.layer)
	for _, file := range append([]string{o.Root}, o.ValuesFiles...) {
		if _, local := preflight.Locate(source, filepath.ToSlash(file)); local != "" {
			c.preview.Files = append(c.preview.Files, local)
		}
	}
	o.Position.File, _ = preflight.Locate(source, filepath.ToSlash(o.Position.File))
	if admitted {
		c.preview.Members = append(c.preview.Members, addon.Previewed{Object: o})
	}
}

// previewStrict gives the checks before an apply the warnings that --strict makes errors. It returns the other problems.
func (b *build) previewStrict(c *content, problems manifest.Problems, files manifest.Contents) (others manifest.Problems) {
	preflight, inPreflight := b.env.(addon.PreflightEnv)
	if !inPreflight {
		return problems
	}
	for _, problem := range problems.With(files.Suspicious()) {
		if problem.Strict {
			problem.Position.File, _ = preflight.Locate(b.sourceOf(b.layer), filepath.ToSlash(problem.Position.File))
			c.preview.Problems = append(c.preview.Problems, problem)
		} else {
			others = append(others, problem)
		}
	}
	return others
}
