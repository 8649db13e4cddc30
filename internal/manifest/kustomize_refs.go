package manifest

import (
	"path/filepath"
	"strings"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// role is what a kustomization uses a path for. One file can have several.
type role uint8

const (
	asResource role = 1 << iota // objects, or a folder to build
	asConfig                    // a patch, or other YAML that steers the build
	asPlugin                    // the settings of a generator or transformer
	asData                      // bytes for a ConfigMap or Secret
)

// remotePath matches what kustomize would download, or clone by running git. It has no switch to stop that.
var remotePath = lazy.Regexp(`^([a-z][a-z0-9+.-]*://|https?:|git::|github\.com[/:]|[a-z][a-z0-9-]*@[^/:]*[/:])`)

func isRemote(path string) bool { return remotePath().MatchString(strings.ToLower(path)) }

// checkedConfig parses a kustomization or a plugin's settings, and checks each path in it, relative to dir.
func (b *build) checkedConfig(name, dir string, data []byte) []document {
	text, ok := b.decodeText(name, data)
	if !ok {
		return nil
	}
	var docs []document
	for doc := range b.documents(name, text) {
		// Even a warning means that kustomize might read another path than the one checked here.
		for _, flaw := range doc.flaws {
			b.problems.Errorf(flaw.Position, "%s", flaw.Message)
		}
		b.checkPaths(doc.located, dir)
		docs = append(docs, doc)
	}
	return docs
}

// checkPaths visits every field in which a kustomization or one of kustomize's own plugins names a path.
func (b *build) checkPaths(v located, dir string) {
	if v.lines.isList {
		for _, item := range v.items() {
			b.checkPaths(item, dir)
		}
		return
	}
	for _, child := range v.lines.children {
		field := v.field(child.key)
		// kustomize matches field names as encoding/json does, under Unicode case folding.
		switch strings.ToLower(strings.ToUpper(child.key)) {
		case "resources", "bases", "components":
			if b.overlay != nil && !b.inPlugin {
				b.checkLocal(field, dir)
			} else {
				b.checkEach(field, dir, asResource)
			}
		case "crds", "configurations", "patchesstrategicmerge", "path", "paths", "targetfilepath":
			b.checkEach(field, dir, asConfig)
		case "generators", "transformers", "validators":
			b.checkEach(field, dir, asPlugin)
		case "files", "envs", "env":
			b.checkEach(field, dir, asData)
		case "patches", "patchesjson6902", "replacements", "openapi", "configmapgenerator", "secretgenerator", "items":
			b.checkPaths(field, dir)
		case "patch":
			b.checkInline(field.position(), dir, field.text(), asConfig)
		case "helmcharts", "helmchartinflationgenerator":
			if len(field.items()) > 0 {
				b.problems.Errorf(field.position(), "%s would run the helm program; write a HelmChart object instead", child.key)
			}
		}
	}
}

func (b *build) checkEach(field located, dir string, use role) {
	for _, entry := range append(field.items(), field) {
		if path := entry.text(); path != "" {
			b.checkPath(entry.position(), dir, path, use)
		}
	}
}

// checkLocal passes over addresses, which localize takes out before kustomize sees them.
func (b *build) checkLocal(resources located, dir string) {
	for _, entry := range resources.items() {
		if path := entry.text(); path != "" && !isRemote(path) {
			b.checkPath(entry.position(), dir, path, asResource)
		}
	}
}

func (b *build) checkPath(at Position, dir, path string, use role) {
	if _, file, hasKey := strings.Cut(path, "="); hasKey && use == asData && !isRemote(path) {
		path = file
	}
	if isRemote(path) {
		b.problems.Errorf(at, "only a Flux Kustomization fetches remote content, and only resources and components; copy it into the folder")
		return
	}
	// Patches and plugin settings may stand in place of their path.
	inline := (use == asConfig || use == asPlugin) && mayBeInline(path)
	if inline {
		b.checkInline(at, dir, path, use)
	}
	full := path
	if !filepath.IsAbs(path) {
		full = filepath.Join(dir, path)
	}
	resolved, info, err := b.tree.resolve(full)
	switch {
	case err == nil && b.leavesRepository(dir, resolved):
		b.problems.Errorf(at, "this path leads out of its repository")
	case err != nil && inline:
	case err != nil && use == asData:
		// The entry may be a literal that was put in the wrong list.
		b.problems.Errorf(at, "cannot read this entry: %v", withoutPath(err))
	case err != nil:
		b.problems.Errorf(at, "cannot read %s: %v", path, withoutPath(err))
	case info.IsDir() && use == asResource:
		b.includedBy[resolved] = append(b.includedBy[resolved], dir)
	case !info.Mode().IsRegular():
		b.problems.Errorf(at, "%s must be a file", path)
	case use == asPlugin:
		b.roles[resolved] |= use
		b.checkPluginFile(b.place(resolved), dir)
	default:
		b.roles[resolved] |= use
	}
}

// checkInline checks text that is embedded in a kustomization, and reports its problems where it starts.
func (b *build) checkInline(at Position, dir, text string, use role) {
	before := len(b.problems)
	if use == asPlugin {
		b.checkPlugins(at.File, dir, []byte(text))
	} else {
		b.configFile(place{name: at.File}, []byte(text))
	}
	for i := before; i < len(b.problems); i++ {
		b.problems[i].Position = at
	}
}

func (b *build) checkPluginFile(file place, dir string) {
	if data, ok := b.readFile(file); ok {
		b.checkPlugins(file.name, dir, data)
	}
}

func (b *build) checkPlugins(name, dir string, data []byte) {
	if b.inPlugin {
		b.problems.Errorf(Position{File: name}, "the settings of one plugin cannot name another")
		return
	}
	b.inPlugin = true
	defer func() { b.inPlugin = false }()
	for _, doc := range b.checkedConfig(name, dir, data) {
		if doc.field("apiVersion").text() != "builtin" || doc.field("kind").text() == "HelmChartInflationGenerator" {
			b.problems.Errorf(doc.position(), "this plugin would run a program; only kustomize's own generators and transformers (apiVersion: builtin) can be used, and not the one for Helm")
		}
	}
}
