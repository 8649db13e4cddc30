package release

import (
	"bytes"
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/schema"
	"github.com/keelson-dev/keelson/internal/source"
)

// A NearMiss is a value that the chart does not know, and whose key resembles one that it does.
type NearMiss struct {
	// Path ends with the unknown key, which may be secret. The keys before it are the chart's own.
	Path []string
	// Meant is the chart's key in the same place.
	Meant string
}

// shortestNearMiss spares short keys, most of which are a letter away from another word.
const shortestNearMiss = 5

var (
	// freeFormKey matches the names of maps whose keys are the user's to choose.
	freeFormKey = lazy.Regexp(`(?i)(labels|annotations|env|envs|vars|variables|selector|args|arguments|flags|params|parameters|headers|featuregates)$`)
	// valueKey leaves out the keys that name a file, a label or another program's setting.
	valueKey = lazy.Regexp(`^[\w-]+$`)
)

// NearMisses returns the spec's values that look like slips, in the order of their paths. It reads the
// chart's files only if a key resembles one of the defaults.
func (s *Spec) NearMisses(chart *source.Chart) []NearMiss {
	root, err := chart.Loaded()
	if err != nil {
		return nil // It does not render either.
	}
	return scopeOf(root, nil).nearMisses(root, nil, s.Values)
}

// A valueScope is what a chart knows of one map in its values.
type valueScope struct {
	// defaults holds that map from each values.yaml that has it.
	defaults []map[string]any
	// chart is set at the top of a chart or a subchart.
	chart *chartv2.Chart
}

// scopeOf returns the top of a chart. fromParents is what the charts above set for it.
func scopeOf(chart *chartv2.Chart, fromParents []map[string]any) valueScope {
	return valueScope{append(fromParents, chart.Values), chart}
}

func (v valueScope) nearMisses(root *chartv2.Chart, path []string, values map[string]any) (found []NearMiss) {
	if len(values) == 0 {
		return nil
	}
	known := v.keys()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		at := append(slices.Clip(path), key)
		if !slices.Contains(known, key) {
			if meant := v.meantBy(root, at, known); meant != "" {
				found = append(found, NearMiss{at, meant})
			}
		} else if nested, isMap := values[key].(map[string]any); isMap {
			found = append(found, v.below(key).nearMisses(root, at, nested)...)
		}
	}
	return found
}

func (v valueScope) keys() (keys []string) {
	for _, defaults := range v.defaults {
		keys = slices.AppendSeq(keys, maps.Keys(defaults))
	}
	if v.chart != nil {
		keys = append(slices.AppendSeq(keys, maps.Keys(subchartsOf(v.chart))), common.GlobalKey)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// below returns the scope of a key. That of a free-form map knows no keys.
func (v valueScope) below(key string) valueScope {
	defaults := mapsAt(v.defaults, key)
	if v.chart != nil && key == common.GlobalKey {
		return valueScope{defaults: append(defaults, globalsOf(v.chart)...)}
	}
	if subchart := subchartsOf(v.chart)[key]; subchart != nil {
		return scopeOf(subchart, defaults)
	}
	if freeFormKey().MatchString(key) || slices.ContainsFunc(defaults, func(m map[string]any) bool { return len(m) == 0 }) {
		return valueScope{}
	}
	return valueScope{defaults: defaults}
}

func mapsAt(all []map[string]any, key string) (found []map[string]any) {
	for _, values := range all {
		if nested, isMap := values[key].(map[string]any); isMap {
			found = append(found, nested)
		}
	}
	return found
}

// globalsOf returns the global defaults of all the charts below one, which its own global reaches.
func globalsOf(chart *chartv2.Chart) (found []map[string]any) {
	for _, subchart := range chart.Dependencies() {
		found = slices.Concat(found, mapsAt([]map[string]any{subchart.Values}, common.GlobalKey), globalsOf(subchart))
	}
	return found
}

// subchartsOf returns the subcharts by the keys of their values. The chart may be nil.
func subchartsOf(chart *chartv2.Chart) map[string]*chartv2.Chart {
	if chart == nil {
		return nil
	}
	byKey := map[string]*chartv2.Chart{}
	for _, subchart := range chart.Dependencies() {
		declared := false
		for _, dependency := range chart.Metadata.Dependencies {
			if dependency.Name == subchart.Name() {
				byKey[cmp.Or(dependency.Alias, dependency.Name)], declared = subchart, true
			}
		}
		if !declared {
			byKey[subchart.Name()] = subchart
		}
	}
	return byKey
}

// meantBy returns the known key that the last of path is a slip for, or "".
func (v valueScope) meantBy(root *chartv2.Chart, path, known []string) string {
	key := path[len(path)-1]
	if len(key) < shortestNearMiss || !valueKey().MatchString(key) {
		return ""
	}
	meant := schema.Closest(key, known)
	switch {
	case meant == "", strings.TrimRightFunc(key, unicode.IsDigit) == strings.TrimRightFunc(meant, unicode.IsDigit):
		return ""
	case mentions(root, key, `[."]KEY\b|\bKEY["']?\s*:`, everyFile):
		return ""
	case v.chart != nil:
		return meant
	// A map that the templates go through, or take as a whole, may hold any key.
	case mentions(root, path[len(path)-2], `\brange\b.*\.KEY([^\w.]|$)`, templates), !mentions(root, meant, `[."]KEY\b`, templatesAndMetadata):
		return ""
	}
	return meant
}

// mentions reports whether a line of the chart or its subcharts matches pattern, in which KEY stands for key.
func mentions(chart *chartv2.Chart, key, pattern string, files func(*chartv2.Chart) []*common.File) bool {
	expression := regexp.MustCompile(strings.ReplaceAll(pattern, "KEY", regexp.QuoteMeta(key)))
	for charts := []*chartv2.Chart{chart}; len(charts) > 0; charts = slices.Concat(charts[1:], charts[0].Dependencies()) {
		for _, file := range files(charts[0]) {
			if !bytes.Contains(file.Data, []byte(key)) {
				continue
			}
			for line := range bytes.Lines(file.Data) {
				if bytes.Contains(line, []byte(key)) && expression.Match(line) {
					return true
				}
			}
		}
	}
	return false
}

func templates(chart *chartv2.Chart) []*common.File { return chart.Templates }

// templatesAndMetadata adds the files that hold the conditions of subcharts.
func templatesAndMetadata(chart *chartv2.Chart) []*common.File {
	return slices.Concat(chart.Templates, slices.DeleteFunc(slices.Clone(chart.Raw), func(file *common.File) bool {
		return file.Name != "Chart.yaml" && file.Name != "requirements.yaml"
	}))
}

// everyFile has the schema, values.yaml with its comments, and what tpl may read. It leaves out
// what names no value, and the documents that also list values which were removed.
func everyFile(chart *chartv2.Chart) []*common.File {
	return slices.DeleteFunc(slices.Clone(chart.Raw), func(file *common.File) bool {
		return strings.HasPrefix(file.Name, "charts/") || strings.HasPrefix(file.Name, "crds/") || strings.HasSuffix(file.Name, ".md")
	})
}
