package schema

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/api/crds"
)

// meantBy returns the field that an unknown one is a near miss of, or "". That is one with a similar
// name in the same place, or one of the same name and type that lies a little higher or lower.
// siblings is the map that holds the unknown field.
func (s *shape) meantBy(at path, siblings map[string]any) string {
	key, parents := at.lastKey(), s.along(at)
	value := siblings[key]
	if name := parents[len(parents)-1].closest(key); name != "" {
		return name
	}
	// The field's own level is searched two levels down, and each level above it one level down.
	depth := 2
	for level, parent := range slices.Backward(parents) {
		for below := 0; below <= depth; below++ {
			if found := parent.find(key, typeOf(value), below); found != nil {
				return slices.Concat(at[:level], found).String()
			}
		}
		depth = 1
	}
	own := parents[len(parents)-1]
	for _, name := range slices.Sorted(maps.Keys(own.fields)) {
		if _, set := siblings[name]; !set && own.fields[name].types&typeOf(value) != 0 && rewords(key, name) {
			return name
		}
	}
	return ""
}

// rewords reports whether key is name cut short (serviceAccount), with a word before it (chartVersion),
// or in another form of the same word (verification). A word after it is how new fields are named.
func rewords(key, name string) bool {
	const shortestPart = 4
	if len(name) < 3 {
		return false
	}
	oneWord := key == strings.ToLower(key) && name == strings.ToLower(name)
	return (len(key) >= shortestPart && strings.HasPrefix(name, key)) ||
		(len(name) >= shortestPart && strings.HasSuffix(key, strings.ToUpper(name[:1])+name[1:])) ||
		(oneWord && strings.HasPrefix(key, name[:max(len(name)-1, 3)]))
}

// find returns the path of a field of that name and type exactly depth levels below s, or nil.
func (s *shape) find(key string, valueType jsonType, depth int) path {
	for _, name := range slices.Sorted(maps.Keys(s.fields)) {
		field := s.fields[name]
		switch {
		case depth == 0 && strings.EqualFold(name, key) && (field.types == 0 || valueType == 0 || field.types&valueType != 0):
			return path{name}
		case depth == 0, name == "status":
			continue
		}
		prefix := path{name}
		if field.types == typeList {
			field, prefix = field.items, path{name, 0}
		}
		if found := field.find(key, valueType, depth-1); found != nil && (name != "metadata" || slices.Contains(writtenMetadata, found[0])) {
			return append(prefix, found...)
		}
	}
	return nil
}

// writtenMetadata are the fields of metadata that people write.
var writtenMetadata = []any{"name", "namespace", "labels", "annotations"}

// stem leaves out of a name its letter case, its separators and the ending of a plural.
func stem(name string) string {
	name = strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name))
	for _, ending := range []string{"ies", "es", "s", "y", "e"} {
		if cut, found := strings.CutSuffix(name, ending); found {
			return cut
		}
	}
	return name
}

// closest returns the field that key is most likely a slip for, or "".
func (s *shape) closest(key string) string { return Closest(key, slices.Sorted(maps.Keys(s.fields))) }

// Closest returns the first of the names that key is most likely a slip for, or "".
func Closest(key string, names []string) string {
	key = strings.ToLower(key)
	best, bestDistance := "", min(len(key)/3, 2)+1
	for _, name := range names {
		if max(len(name)-len(key), len(key)-len(name)) >= bestDistance {
			continue
		}
		if distance := editDistance(key, strings.ToLower(name)); distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	for _, name := range names {
		if best == "" && stem(name) == stem(key) {
			best = name
		}
	}
	return best
}

// editDistance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			if a[i-1] == b[j-1] {
				d[i][j] = d[i-1][j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], 1+d[i-2][j-2])
			}
		}
	}
	return d[len(a)][len(b)]
}

// kindMeantBy returns the known kind that differs from an unknown one only in how it is written. A
// kind that is further off may be one that only the cluster knows.
func (c *Checker) kindMeantBy(unknown schema.GroupKind) string {
	letters := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return -1
	}, norm.NFKC.String(unknown.Kind))
	kinds := slices.AppendSeq(slices.Collect(maps.Keys(builtins())), maps.Keys(c.given))
	for _, crd := range crds.OfGroup(unknown.Group) {
		kinds = append(kinds, schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind})
	}
	for _, known := range kinds {
		if known.Group == unknown.Group && strings.EqualFold(known.Kind, letters) {
			return known.Kind
		}
	}
	return ""
}
