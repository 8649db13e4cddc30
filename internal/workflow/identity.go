package workflow

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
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
	if f.explicit.Name || f.origin.continues(recorded) || (recorded == f.origin.text && recorded != stdinOrigin) {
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
	return fmt.Errorf("%s was applied with the default namespace %s, which is now %s, and %s %s names none; "+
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
	before := f.origin.locate(set.Spec.Origin)
	if strings.Contains(set.Spec.Origin, remoteSeparator) && sets.New(before...).Equal(sets.New(f.origin.paths...)) && len(before) > 0 {
		from = set.Spec.Origin
	}
	if len(f.defaulted) == 0 && !f.explicit.Namespace && set.Spec.DefaultNamespace != "" {
		namespace = set.Spec.DefaultNamespace
	}
	return from, namespace
}
