package workflow

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/settings"
)

// Explicit says which of a set's defaults a person has chosen on the command line.
type Explicit struct{ Name, Namespace bool }

// folderIdentity is what tells a folder from another one that would get the same AddonSet.
type folderIdentity struct {
	origin    origin
	namespace string
	explicit  Explicit
	// objects are all of the folder's, and defaulted those that were given the namespace.
	objects, defaulted []object.Ref
}

func identityOf(folder *preflight.Folder, from origin, namespace string, explicit Explicit) folderIdentity {
	return folderIdentity{from, namespace, explicit, object.Refs(folder.Objects()), folder.Defaulted()}
}

// checkOrigin refuses to take a folder for the one that a stored set was applied from, unless it is.
func (f folderIdentity) checkOrigin(set *keelsonv1.AddonSet) error {
	recorded := set.Spec.Origin
	if f.explicit.Name || f.origin.continues(recorded) || (recorded == f.origin.text && recorded != stdinOrigin && recorded != bundleOrigin) {
		return nil
	}
	if (recorded == bundleOrigin || f.origin.text == bundleOrigin) && !f.origin.isRollout() && f.overlaps(addonset.Inventory(set)) {
		return nil
	}
	// These cannot be told apart by their origins, so they pass if they have all of the set's objects. A set
	// with no default namespace has only a path, which another checkout of the same repository does not match.
	onlyPath := set.Spec.DefaultNamespace == "" && (filepath.IsAbs(recorded) || recorded == severalOrigins || recorded == "")
	bothStdin, isRollout := recorded == stdinOrigin && f.origin.text == stdinOrigin, f.origin.isRollout()
	if (onlyPath || bothStdin || isRollout) && len(object.Without(addonset.Inventory(set), f.objects)) == 0 {
		return nil
	}
	if recorded == stdinOrigin {
		recorded = "standard input"
	}
	if isRollout {
		return fmt.Errorf("AddonSet %s was applied from %s, and has objects that the Rollout lacks; "+
			"to replace it set spec.template.takeOwnership, or to keep it rename the Rollout", set.Name, recorded)
	}
	return fmt.Errorf("AddonSet %s was applied from %s, not from these manifests; "+
		"if you mean that set pass --name %[1]s, or else choose another --name", set.Name, recorded)
}

// overlaps reports whether the folder has an object of an inventory, other than those that unrelated folders
// have in common. With no origin to go by, that tells a later revision from another folder.
func (f folderIdentity) overlaps(inventory []object.Ref) bool {
	own := slices.DeleteFunc(slices.Clone(inventory), func(ref object.Ref) bool { return ref.GroupKind() == object.Namespace || ref == settings.Ref })
	// checkNamespace tells of objects that have only moved with the default namespace.
	moved := func(ref object.Ref) bool {
		ref.Namespace = f.namespace
		return slices.Contains(f.defaulted, ref)
	}
	return len(own) == 0 || len(object.Among(own, f.objects)) > 0 || slices.ContainsFunc(own, moved)
}

// wasAppliedAs reports whether a stored set holds these manifests, or a folder around them, or a part of them.
// name is the one that they would be applied under.
func (f folderIdentity) wasAppliedAs(set *keelsonv1.AddonSet, name string) bool {
	switch {
	case f.explicit.Name:
		return set.Name == name
	case set.Name == name && (set.Spec.Origin == f.origin.text || f.checkOrigin(set) == nil):
		return true
	}
	// One folder may have been applied several times, each with its own namespace.
	elsewhere := len(f.defaulted) > 0 && set.Spec.DefaultNamespace != "" && set.Spec.DefaultNamespace != f.namespace
	return !elsewhere && (f.origin.holds(set.Spec.Origin) || f.origin.liesIn(set.Spec.Origin))
}

// checkNamespace refuses to move a stored set's objects only because the context's namespace has changed.
func (f folderIdentity) checkNamespace(set *keelsonv1.AddonSet) error {
	former := set.Spec.DefaultNamespace
	if former == "" {
		former = f.inferNamespace(addonset.Inventory(set))
	}
	return f.checkNamespaceWas("AddonSet "+set.Name, former)
}

func (f folderIdentity) checkNamespaceWas(subject, former string) error {
	if f.explicit.Namespace || len(f.defaulted) == 0 || former == "" || former == f.namespace {
		return nil
	}
	return fmt.Errorf("%s was applied with the default namespace %s, but the default is now %s, and %s %s has no namespace; "+
		"pass -n %[2]s to keep it, or -n %[3]s to change it", subject, former, f.namespace, f.defaulted[0].Kind, f.defaulted[0].Name)
}

// inferNamespace finds the default namespace of a set that has not recorded one: that in which its
// inventory has an object that the folder now puts elsewhere.
func (f folderIdentity) inferNamespace(inventory []object.Ref) string {
	arriving := object.Without(f.defaulted, inventory)
	for _, leaving := range object.Without(inventory, f.objects) {
		moved := leaving
		moved.Namespace = f.namespace
		if slices.Contains(arriving, moved) {
			return leaving.Namespace
		}
	}
	return ""
}

// record returns the origin and the default namespace to store. It keeps those of the stored set, which
// may be nil, where they mean the same, so that applying from another checkout or context writes nothing.
func (f folderIdentity) record(set *keelsonv1.AddonSet) (from, namespace string) {
	from, namespace = f.origin.text, f.namespace
	if set == nil {
		return from, namespace
	}
	if strings.Contains(set.Spec.Origin, remoteSeparator) && f.origin.equals(set.Spec.Origin) {
		from = set.Spec.Origin
	}
	if from == bundleOrigin && !f.explicit.Name && set.Spec.Origin != "" {
		from = set.Spec.Origin // It tells more.
	}
	if len(f.defaulted) == 0 && !f.explicit.Namespace && set.Spec.DefaultNamespace != "" {
		namespace = set.Spec.DefaultNamespace
	}
	return from, namespace
}
