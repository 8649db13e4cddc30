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

// closest returns the field that key is most likely a slip for, or "".
func (s *shape) closest(key string) string {
	key = strings.ToLower(key)
	best, bestDistance := "", min(len(key)/3, 2)+1
	for _, name := range slices.Sorted(maps.Keys(s.fields)) {
		if max(len(name)-len(key), len(key)-len(name)) >= bestDistance {
			continue
		}
		if distance := editDistance(key, strings.ToLower(name)); distance < bestDistance {
			best, bestDistance = name, distance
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
	c.mu.Lock()
	defer c.mu.Unlock()
	kinds := slices.AppendSeq(slices.Collect(maps.Keys(c.builtin)), maps.Keys(c.given))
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
