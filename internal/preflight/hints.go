package preflight

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// hintAtValues warns of the values of a rendered release that are near misses of the chart's own.
func (f *Folder) hintAtValues(item *Item) {
	spec := item.Unit.Release().Spec
	for _, miss := range spec.NearMisses(item.Rendering.Chart) {
		at, found := f.findValue(item, miss.Path)
		if !found && spec.ClearValues != nil {
			continue // The key may be from a Secret.
		} else if !found {
			at = item.at()
		}
		meant := append(slices.Clone(miss.Path[:len(miss.Path)-1]), miss.Meant)
		message := fmt.Sprintf("the chart has no value %s; did you mean %s?", strings.Join(miss.Path, "."), strings.Join(meant, "."))
		f.addProblems(item.Parent, manifest.Problem{
			Position: at, Severity: manifest.Warning, Strict: true, Kind: message,
			Message: item.source.GetKind() + " " + item.source.GetName() + ": " + message,
		})
	}
}

// findValue looks for a value's key in the add-on and in what it read, but not in anything secret.
func (f *Folder) findValue(item *Item, path []string) (manifest.Position, bool) {
	for _, ref := range append([]object.Ref{item.Object.Ref()}, item.reads...) {
		input := f.byRef[ref]
		if input == nil || ref.GroupKind() == object.Secret {
			continue
		}
		key := path[len(path)-1]
		if slices.ContainsFunc(secret.MarkedTexts(input.Object), func(text string) bool { return text != "" && strings.Contains(key, text) }) {
			continue
		}
		if at, found := input.valueAt(path); found {
			return at, true
		}
	}
	return manifest.Position{}, false
}

// valueAt knows the fields that hold values in a HelmRelease, a HelmChart, a HelmChartConfig and a ConfigMap.
func (item *Item) valueAt(path []string) (manifest.Position, bool) {
	content := secret.Blank(item.Object.ToUnstructured().Object)
	inline := slices.Concat(secret.Path{"spec", "values"}, path)
	siblings, _ := inline[:len(inline)-1].In(content).(map[string]any)
	if _, found := siblings[path[len(path)-1]]; found {
		return item.at(inline...), true
	}
	set, _ := secret.Path{"spec", "set"}.In(content).(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if rest, found := strings.CutPrefix(key, strings.Join(path, ".")); found && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			return item.at("spec", "set", key), true
		}
	}
	texts := []secret.Path{{"spec", "valuesContent"}}
	data, _ := content["data"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		texts = append(texts, secret.Path{"data", key})
	}
	for _, field := range texts {
		text, _ := field.In(content).(string)
		if line := lineOfKey(text, path); line > 0 {
			return withinBlock(item.at(field...), line, path[len(path)-1]), true
		}
	}
	return manifest.Position{}, false
}

// lineOfKey returns the line of the last key of path in a YAML text, or 0.
func lineOfKey(text string, path []string) (line int) {
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) != nil || len(document.Content) == 0 {
		return 0
	}
	node := document.Content[0]
	for _, key := range path {
		if node.Kind != yaml.MappingNode {
			return 0
		}
		line = 0
		for pair := range slices.Chunk(node.Content, 2) {
			if pair[0].Value == key {
				line, node = pair[0].Line, pair[1]
			}
		}
		if line == 0 {
			return 0
		}
	}
	return line
}

// withinBlock moves from a text field to one of the text's lines, if the file has the key there. It
// has not if the text is quoted, patched or generated.
func withinBlock(field manifest.Position, line int, key string) manifest.Position {
	if info, err := os.Stat(field.File); err != nil || !info.Mode().IsRegular() {
		return field
	}
	data, _ := os.ReadFile(field.File) // Without it the field's own line serves.
	lines := strings.Split(string(data), "\n")
	if at := field.Line + line; at <= len(lines) && strings.Contains(lines[at-1], key) {
		field.Line = at
	}
	return field
}
