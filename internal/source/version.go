package source

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// maxVersions bounds the lists that a version is picked from.
const maxVersions = 200_000

// isExact reports whether text is one full version, such as 1.2.3 or v1.2.3-rc.1.
// Helm reads 1.2 as a range.
func isExact(text string) bool {
	_, err := semver.NewVersion(text)
	core := text[:strings.IndexAny(text+"-", "-+")]
	return err == nil && strings.Count(core, ".") == 2
}

// parseRange reads an empty range as any stable version.
func parseRange(text string) (*semver.Constraints, error) {
	constraint, err := semver.NewConstraint(cmp.Or(text, "*"))
	if err != nil {
		return nil, fail(permanent, "%q is neither a version nor a range; write it like 1.2.3, 1.x or \">=1.2 <2\"", text)
	}
	return constraint, nil
}

// pickVersion follows Helm: the very text asked for, else the highest version
// in the range. Pre-releases count only if the range names one.
func pickVersion(versions []string, wanted string) (string, error) {
	if wanted != "" && slices.Contains(versions, wanted) {
		return wanted, nil
	}
	constraint, err := parseRange(wanted)
	if err != nil {
		return "", err
	}
	var parsed []*semver.Version
	for _, text := range versions {
		if v, err := semver.NewVersion(text); err == nil {
			parsed = append(parsed, v)
		}
	}
	slices.SortFunc(parsed, func(a, b *semver.Version) int {
		return cmp.Or(b.Compare(a), cmp.Compare(b.Original(), a.Original()))
	})
	if i := slices.IndexFunc(parsed, constraint.Check); i >= 0 {
		return parsed[i].Original(), nil
	}
	if len(parsed) == 0 {
		return "", fail(refused|missing, "no versions are published; check the name")
	}
	var newest []string
	for _, v := range parsed[:min(len(parsed), 3)] {
		newest = append(newest, v.Original())
	}
	if wanted == "" {
		return "", fail(refused|missing, "there is no stable version; name a pre-release, of which the newest are %s", strings.Join(newest, ", "))
	}
	return "", fail(refused|missing, "no version matches %q; the newest are %s", wanted, strings.Join(newest, ", "))
}

// pickTag is pickVersion over the tags that are full versions. A registry spells "+" as "_".
func pickTag(tags []string, wanted string) (string, error) {
	byVersion := map[string]string{}
	var versions []string
	for _, tag := range tags {
		if version := strings.ReplaceAll(tag, "_", "+"); isExact(version) {
			byVersion[version] = tag
			versions = append(versions, version)
		}
	}
	version, err := pickVersion(versions, wanted)
	return byVersion[version], err
}
