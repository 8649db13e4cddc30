package outdated

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// naming says how a server's versions are named.
type naming int

const (
	// chartVersions are semantic versions, all of one series.
	chartVersions naming = iota
	// gitTags may be of several series, such as v1.2.3, chart-1.2.3 and 2024-05-01.
	gitTags
	// registryTags are like gitTags, but spell "+" as "_", and one such as 1.2 moves with each 1.2.x.
	registryTags
)

var (
	dashedDate   = lazy.Regexp(`^(|.*?[-/_@])(v?)((?:19|20)\d\d-[01]\d-[0-3]\d(?:[-.T]\d+)*)()$`)
	dottedNumber = lazy.Regexp(`^(|.*?[-/_@])(v?)(\d+(?:\.\d+)*)([-+_].*)?$`)
)

// version is a tag that has a place in an order.
type version struct {
	text string
	// series is what comes before the number, such as "chart-", and v is "v" or "".
	series, v  string
	numbers    []uint64
	prerelease string
}

func parseVersion(text string, names naming) (version, bool) {
	parts := dashedDate().FindStringSubmatch(text)
	if parts == nil || names == chartVersions {
		parts = dottedNumber().FindStringSubmatch(text)
	}
	if parts == nil {
		return version{}, false
	}
	v := version{text: text, series: parts[1], v: parts[2]}
	for _, digits := range strings.FieldsFunc(parts[3], func(r rune) bool { return r < '0' || r > '9' }) {
		number, err := strconv.ParseUint(digits, 10, 64)
		if err != nil {
			return version{}, false
		}
		v.numbers = append(v.numbers, number)
	}
	if suffix, isPrerelease := strings.CutPrefix(parts[4], "-"); isPrerelease {
		v.prerelease = suffix[:strings.IndexAny(suffix+"+", "+_")]
	}
	// A number on its own may be a commit's hash, or follow one.
	return v, len(v.numbers) > 1 || v.dated() || (v.series == "" && (v.v != "" || len(parts[3]) < 7))
}

// dated reports whether the first number is a year, or begins with a date.
func (v version) dated() bool {
	first := strconv.FormatUint(v.numbers[0], 10)
	return slices.Contains([]int{4, 6, 8, 10, 12, 14}, len(first)) && (first[:2] == "19" || first[:2] == "20")
}

// compare orders by the first n numbers. Like Semantic Versioning, it leaves build metadata out.
func (v version) compare(other version, n int) int {
	padded := func(numbers []uint64) []uint64 { return slices.Concat(numbers, make([]uint64, n))[:n] }
	return cmp.Or(
		slices.Compare(padded(v.numbers), padded(other.numbers)),
		semver.New(0, 0, 0, v.prerelease, "").Compare(semver.New(0, 0, 0, other.prerelease, "")),
	)
}

// comparison is what a list of versions says about one of them.
type comparison struct {
	// ordered is false if the version has no place in an order, like "latest".
	ordered bool
	// newest is the version itself unless another is newer.
	newest string
	// dated is the newest tag that is named by a date, if the version is not.
	dated string
}

// compareWith finds the newest version of the same series. Pre-releases count only if current is one.
// For a current without an order, it gives the newest stable version.
func compareWith(current string, all []string, names naming) comparison {
	base, ordered := parseVersion(current, names)
	if !ordered {
		base = version{numbers: []uint64{0, 0, 0}}
	}
	best, dated := base, base
	for _, text := range all {
		v, ok := parseVersion(text, names)
		switch {
		case !ok, v.series != base.series, v.prerelease != "" && base.prerelease == "", len(v.numbers) < min(len(base.numbers), 3) && names != chartVersions:
		case names != chartVersions && v.dated() && !base.dated():
			if v.isAhead(dated, base, names) {
				dated = v
			}
		case v.isAhead(best, base, names):
			best = v
		}
	}
	result := comparison{ordered: ordered, newest: best.text}
	if dated.text != base.text {
		result.dated = dated.text
	}
	return result
}

// isAhead reports whether v is newer than best, or equal to it and spelled more like base.
func (v version) isAhead(best, base version, names naming) bool {
	n := max(len(v.numbers), len(best.numbers))
	if names == registryTags && len(base.numbers) < 3 {
		n = len(base.numbers)
	}
	if order := v.compare(best, n); order != 0 || best.text == base.text {
		return order > 0
	}
	likeness := func(v version) (score int) {
		if len(v.numbers) == len(base.numbers) {
			score += 2
		}
		if v.v == base.v {
			score++
		}
		return score
	}
	return cmp.Or(cmp.Compare(likeness(v), likeness(best)), slices.Compare(v.numbers, best.numbers), cmp.Compare(v.text, best.text)) > 0
}
