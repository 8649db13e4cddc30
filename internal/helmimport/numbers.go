package helmimport

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// Helm stores no difference between the integers of --set and the floats of a values file. Templates see one: they
// print a float of a million as 1e+06, and cannot compare a float with an integer. So only renderings tell which a number was.
const (
	printedWithExponent = 1e6
	// maxNumberTrials bounds the renderings in which one number's type is changed.
	maxNumberTrials = 100
)

func isLarge(number secret.Leaf) bool { return math.Abs(number.Value.(float64)) >= printedWithExponent }

// wholeNumbers returns the values that may have been integers, the large ones first.
func wholeNumbers(values map[string]any) []secret.Leaf {
	all := secret.Leaves(values, func(leaf secret.Leaf) bool {
		number, isNumber := leaf.Value.(float64)
		return isNumber && number == math.Trunc(number) && math.Abs(number) < math.MaxInt64
	})
	return append(filter(all, isLarge), filter(all, func(number secret.Leaf) bool { return !isLarge(number) })...)
}

func filter[T any](items []T, keeps func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keeps(item) })
}

func hasLeaf(leaves []secret.Leaf, path secret.Path) bool {
	return slices.ContainsFunc(leaves, func(leaf secret.Leaf) bool { return slices.Equal(leaf.Path, path) })
}

// retyped copies the values, with those numbers as integers and as strings.
func retyped(values map[string]any, integers, quoted []secret.Leaf) map[string]any {
	return secret.MapLeaves(values, func(leaf secret.Leaf) any {
		switch number, isNumber := leaf.Value.(float64); {
		case isNumber && hasLeaf(quoted, leaf.Path):
			return leaf.Text()
		case isNumber && hasLeaf(integers, leaf.Path):
			return int64(number)
		}
		return leaf.Value
	})
}

// keysOf names values without showing them.
func keysOf(leaves []secret.Leaf) string {
	var keys []string
	for _, leaf := range leaves {
		keys = append(keys, strings.Join(leaf.Path, "."))
	}
	slices.Sort(keys)
	return strings.Join(keys, ", ")
}

// numberSearch finds the numbers that were integers when a release was installed.
type numberSearch struct {
	numbers   []secret.Leaf
	installed release.Contents
	// render renders the chart with those numbers as integers.
	render func(integers []secret.Leaf) (*release.Rendering, error)
	// random holds the fields in which two renderings of the same values differ.
	random []field
}

// trial is one choice of integers, and how far its rendering is from what is installed.
type trial struct {
	integers  []secret.Leaf
	rendering *release.Rendering
	differing []field
	// misprinted holds the spellings of numbers that are not where the installed texts have them.
	misprinted []string
}

func (t *trial) isExact() bool { return len(t.differing)+len(t.misprinted) == 0 }

// isBetterThan prefers, of two that come equally close, the one with fewer integers.
func (t *trial) isBetterThan(other *trial) bool {
	return other == nil || cmp.Or(cmp.Compare(len(t.misprinted), len(other.misprinted)), cmp.Compare(len(t.differing), len(other.differing)),
		cmp.Compare(len(t.integers), len(other.integers))) < 0
}

func (s *numberSearch) judge(integers []secret.Leaf, rendering *release.Rendering) *trial {
	return &trial{integers, rendering, differingFields(s.installed.Objects, rendering.Objects, s.random), misprints(s.numbers, s.installed, rendering.Contents)}
}

// run starts from the best of no, the large and all numbers as integers, and then changes one number at a time.
// suspects are the numbers that may cause what still differs. again repeats a rendering.
func (s *numberSearch) run(again func(*release.Rendering) (*release.Rendering, error)) (best *trial, suspects []secret.Leaf, err error) {
	var starts []*trial
	var firstErr error
	choices := slices.CompactFunc([][]secret.Leaf{nil, filter(s.numbers, isLarge), s.numbers}, func(a, b []secret.Leaf) bool { return len(a) == len(b) })
	for _, integers := range choices {
		rendering, err := s.render(integers)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		if best == nil && !s.judge(integers, rendering).isExact() {
			repeated, err := again(rendering)
			if err != nil {
				return nil, nil, err
			}
			s.random = differingFields(rendering.Objects, repeated.Objects, nil)
		}
		start := s.judge(integers, rendering)
		if starts = append(starts, start); start.isBetterThan(best) {
			best = start
		}
		if best.isExact() {
			break
		}
	}
	if best == nil {
		return nil, nil, firstErr
	}

	// A number that gets no trial of its own may affect whatever all of them do together.
	together := differingFields(starts[0].rendering.Objects, starts[len(starts)-1].rendering.Objects, s.random)
	budget, affected := maxNumberTrials, make([][]field, len(s.numbers))
	if firstErr == nil && len(together)+len(starts[0].misprinted) == 0 {
		budget = 0
	}
	for i, number := range s.numbers {
		others := filter(best.integers, func(other secret.Leaf) bool { return !slices.Equal(other.Path, number.Path) })
		isFloat := len(others) == len(best.integers)
		if affected[i] = together; budget == 0 || (isFloat && best.isExact()) {
			continue
		} else if isFloat {
			others = append(others, number)
		}
		budget, affected[i] = budget-1, nil
		if rendering, err := s.render(others); err == nil { // Otherwise the number has the only type that renders.
			affected[i] = differingFields(best.rendering.Objects, rendering.Objects, s.random)
			if next := s.judge(others, rendering); next.isBetterThan(best) {
				best = next
			}
		}
	}
	for i, number := range s.numbers {
		if overlap(affected[i], best.differing) || overlap(fault.Leaves(number.Value), best.misprinted) {
			suspects = append(suspects, number)
		}
	}
	return best, suspects, nil
}

func overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(item T) bool { return slices.Contains(b, item) })
}

// misprints compares, in order, how the large numbers are spelled in two renderings. Unlike a comparison of fields, it tells
// apart the numbers of one configuration file, and also sees those in hooks and beside a random text.
func misprints(numbers []secret.Leaf, a, b release.Contents) (differing []string) {
	var spellings []string
	for _, number := range filter(numbers, isLarge) {
		for _, spelling := range fault.Leaves(number.Value) {
			spellings = append(spellings, regexp.QuoteMeta(spelling))
		}
	}
	if len(spellings) == 0 {
		return nil
	}
	pattern := regexp.MustCompile(strings.Join(spellings, "|"))
	pattern.Longest()
	inB := printedIn(b, pattern)
	for name, first := range printedIn(a, pattern) {
		second, inBoth := inB[name]
		if !inBoth {
			continue
		}
		shared := min(len(first), len(second))
		for i := range shared {
			if first[i] != second[i] {
				differing = append(differing, first[i], second[i])
			}
		}
		differing = slices.Concat(differing, first[shared:], second[shared:])
	}
	return differing
}

// printedIn returns what the pattern matches in the texts of each object and hook, by kind and name.
func printedIn(contents release.Contents, pattern *regexp.Regexp) map[string][]string {
	printed := map[string][]string{}
	for _, o := range slices.Concat(contents.Objects, contents.Hooks) {
		fields, name := o.ToUnstructured().Object, fmt.Sprint(o.Kind, "/", o.Name)
		if o.Ref().GroupKind() == object.Secret {
			data := secretData(fields)
			for _, key := range slices.Sorted(maps.Keys(data)) {
				printed[name] = append(printed[name], pattern.FindAllString(data[key], -1)...)
			}
			continue
		}
		for _, leaf := range secret.Leaves(fields, func(leaf secret.Leaf) bool { _, isText := leaf.Value.(string); return isText }) {
			printed[name] = append(printed[name], pattern.FindAllString(leaf.Text(), -1)...)
		}
	}
	return printed
}
