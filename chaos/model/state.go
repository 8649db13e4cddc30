package model

import (
	"maps"
	"slices"
	"strings"
)

// Top is the owner that holds all others: the set, or in Git the Kustomization that the set applies.
const Top = "top"

// The kinds that the model's names stand for.
const (
	ConfigMap     = "ConfigMap"
	HelmChart     = "HelmChart"
	HelmRelease   = "HelmRelease"
	Kustomization = "Kustomization"
	AddonsLayer   = "AddonsLayer"
)

// prefixes begin the names of each kind, as in cm1 and kust2.
var prefixes = map[string]string{ConfigMap: "cm", HelmChart: "chart", HelmRelease: "release", Kustomization: "kust", AddonsLayer: "layer"}

// KindOf returns the kind that a name stands for, or "" if it is Top or no name of the model's.
func KindOf(name string) string {
	for kind, prefix := range prefixes {
		if strings.TrimRight(name, "0123456789") == prefix {
			return kind
		}
	}
	return ""
}

// IsRelease reports whether a name is that of a HelmChart or a HelmRelease.
func IsRelease(name string) bool { return KindOf(name) == HelmChart || KindOf(name) == HelmRelease }

// An Option changes how an item is written.
type Option string

// The options. The first three make a commit fail.
const (
	// Refused gives a ConfigMap a key that the API server refuses.
	Refused Option = "refused"
	// PreHookFails and PostHookFails give a release a hook pod that fails.
	PreHookFails  Option = "pre-hook-fails"
	PostHookFails Option = "post-hook-fails"
	// InlineValues lists a release's objects in its own spec, and ValuesObject in a HelmChartConfig or
	// in a ConfigMap under valuesFrom. With neither, they are part of the chart.
	InlineValues Option = "inline-values"
	ValuesObject Option = "values-object"
	// Remediation has a HelmRelease undo a failed install or upgrade.
	Remediation Option = "remediation"
	// ReleaseName gives a HelmRelease's release another name.
	ReleaseName Option = "release-name"
	// Wait makes a Kustomization's Ready follow the health of its objects.
	Wait Option = "wait"
	// Generated has a Kustomization read an ExternalArtifact, which an ArtifactGenerator cuts from the source.
	Generated Option = "generated"
)

var failures = []Option{Refused, PreHookFails, PostHookFails}

var optionsOf = map[string][]Option{
	ConfigMap:     {Refused},
	HelmChart:     {PreHookFails, PostHookFails, InlineValues, ValuesObject},
	HelmRelease:   {PreHookFails, PostHookFails, InlineValues, ValuesObject, Remediation, ReleaseName},
	Kustomization: {Wait, Generated},
}

// An Item is a ConfigMap or an add-on.
type Item struct {
	// Owner is the add-on whose folder or chart has the item, or Top.
	Owner string
	// Value is a ConfigMap's content.
	Value int
	// DependsOn is the add-on that this one comes after, if any.
	DependsOn string
	// Options is sorted, and is replaced rather than changed, since states share it.
	Options []Option
}

// Has reports whether the item has an option.
func (i Item) Has(option Option) bool { return slices.Contains(i.Options, option) }

func (i Item) fails() bool { return slices.ContainsFunc(failures, i.Has) }

func (i Item) without(options ...Option) Item {
	i.Options = slices.DeleteFunc(slices.Clone(i.Options), func(o Option) bool { return slices.Contains(options, o) })
	return i
}

// State is the content of one commit, by name.
type State map[string]Item

// Names returns the names of the items that match, sorted.
func (s State) Names(matches func(name string) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(name string) bool { return !matches(name) })
}

// Members returns the names of the items that an owner has itself.
func (s State) Members(owner string) []string {
	return s.Names(func(name string) bool { return s[name].Owner == owner })
}

// Addons returns the names of all items that are not ConfigMaps.
func (s State) Addons() []string {
	return s.Names(func(name string) bool { return KindOf(name) != ConfigMap })
}

// Fails reports whether an owner cannot be applied, because of its own hook or one of its own ConfigMaps.
func (s State) Fails(owner string) bool {
	return s[owner].fails() || slices.ContainsFunc(s.Members(owner), func(name string) bool { return s[name].Has(Refused) })
}

// Sound reports whether the commit can be applied in full.
func (s State) Sound() bool {
	return len(s.Names(func(name string) bool { return s[name].fails() })) == 0
}

func (s State) has(name string) bool {
	_, found := s[name]
	return found
}

func (s State) equal(other State) bool {
	return maps.EqualFunc(s, other, func(a, b Item) bool {
		return a.Owner == b.Owner && a.Value == b.Value && a.DependsOn == b.DependsOn && slices.Equal(a.Options, b.Options)
	})
}

// valid reports whether the state could be installed on a new cluster, failures aside.
func (s State) valid() bool {
	for name, item := range s {
		owned := item.Owner == Top || (s.has(item.Owner) && KindOf(item.Owner) != ConfigMap)
		if KindOf(name) == "" || !owned || (IsRelease(item.Owner) && KindOf(name) != ConfigMap) {
			return false
		}
		if item.DependsOn != "" && (!s.has(item.DependsOn) || KindOf(name) == ConfigMap || KindOf(item.DependsOn) == ConfigMap) {
			return false
		}
		if slices.ContainsFunc(item.Options, func(o Option) bool { return !slices.Contains(optionsOf[KindOf(name)], o) }) {
			return false
		}
	}
	return !s.hasCycle()
}

// hasCycle plays an install. An add-on starts once its owner has started and its dependency is
// ready, and is ready once all its members are.
func (s State) hasCycle() bool {
	started, ready, unready := map[string]bool{Top: true}, map[string]bool{"": true}, map[string]int{}
	for _, item := range s {
		unready[item.Owner]++
	}
	for moved := true; moved; {
		moved = false
		for name, item := range s {
			if !started[name] && started[item.Owner] && ready[item.DependsOn] {
				started[name], moved = true, true
			}
			if started[name] && !ready[name] && unready[name] == 0 {
				ready[name], moved = true, true
				unready[item.Owner]--
			}
		}
	}
	return len(ready) <= len(s)
}
