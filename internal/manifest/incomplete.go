package manifest

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// This file lets a build go on without the remote resources that were not fetched. A folder is
// incomplete if it, or one that it includes, lacks such a resource.

var (
	lacksPatchTarget = lazy.Regexp(`no resource matches strategic merge patch|failed to find unique target for patch`)
	lacksOtherObject = lazy.Regexp(`nothing selected by|does not exist; cannot merge or replace|cannot be mapped to a field|does not match a config`)
)

func (b *build) markIncomplete(dir string) {
	if !b.incomplete[dir] {
		b.incomplete[dir] = true
		for _, parent := range b.includedBy[dir] {
			b.markIncomplete(parent)
		}
	}
}

// foundIncomplete lists the incomplete folders, if the build has found any that its options did not name.
func (b *build) foundIncomplete() []string {
	if len(b.incomplete) == len(b.options.Incomplete) {
		return nil
	}
	return slices.Sorted(maps.Keys(b.incomplete))
}

// relaxPatches gives each patch of an incomplete folder a target that selects the object which the
// patch names, since kustomize accepts a target that selects nothing. A component patches what its parent has.
func (b *build) relaxPatches(k *types.Kustomization, dir string) {
	if k.Kind == types.ComponentKind && slices.ContainsFunc(b.includedBy[dir], func(parent string) bool { return b.incomplete[parent] }) {
		b.markIncomplete(dir)
	}
	if !b.incomplete[dir] {
		return
	}
	var patches []types.Patch
	for _, entry := range k.PatchesStrategicMerge { //nolint:staticcheck // Files still have this field.
		if text := string(entry); mayBeInline(text) {
			patches = append(patches, types.Patch{Patch: text})
		} else {
			patches = append(patches, types.Patch{Path: text})
		}
	}
	patches, k.Patches, k.PatchesStrategicMerge = append(patches, k.Patches...), nil, nil //nolint:staticcheck // As above.
	for _, patch := range patches {
		k.Patches = append(k.Patches, b.withTargets(patch, dir)...)
	}
}

// withTargets splits a patch into its documents. One that cannot be read is left for kustomize to refuse.
func (b *build) withTargets(patch types.Patch, dir string) (split []types.Patch) {
	if patch.Target != nil {
		return []types.Patch{patch}
	}
	text := []byte(patch.Patch)
	if patch.Path != "" {
		text, _ = b.ReadFile(filepath.Join(dir, patch.Path))
	}
	documents, err := kio.FromBytes(text)
	if err != nil || len(documents) == 0 {
		return []types.Patch{patch}
	}
	for _, document := range documents {
		id := resid.NewResIdWithNamespace(resid.GvkFromNode(document), regexp.QuoteMeta(document.GetName()), document.GetNamespace())
		id.Namespace = regexp.QuoteMeta(id.EffectiveNamespace())
		body, err := document.String()
		if err != nil || id.Kind == "" || id.Name == "" {
			return []types.Patch{patch}
		}
		split = append(split, types.Patch{Patch: body, Target: &types.Selector{ResId: id}, Options: patch.Options})
	}
	return split
}

// mayBeInline reports whether a text that stands in place of a path can be YAML.
func mayBeInline(text string) bool {
	return strings.Contains(text, ": ") || strings.ContainsAny(text, "\n{")
}
