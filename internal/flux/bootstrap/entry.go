// Package bootstrap starts a Flux repository from a folder on this machine, as `flux bootstrap` would
// from its Git server. It decides which files of the entry folder are left to the Kustomizations that
// apply them, and which local folders stand in for sources.
package bootstrap

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// Node is an object of the entry folder, or one that a set below it applies, as it was last built.
type Node struct {
	Object *object.Object
	// Manifest is the object as its file has it, and Named is its name there, without a default namespace.
	Manifest manifest.Object
	Named    object.Ref
	// Parent is the set that applies the object, or nil for an object of the entry.
	Parent *Node
	Addon  bool
	// Encrypted says that the object holds ciphertext, a placeholder for it, or something decrypted.
	Encrypted bool
	// Implied says that no file defines the object.
	Implied bool
	// Folder stands in for the object, if that is a source.
	Folder *Folder
	// Reads lists the objects, and Files the local files, that the add-on was built from.
	Reads []object.Ref
	Files []string
}

func (n *Node) file() string { return n.Manifest.Root }

// top returns the object of the entry that the node is, or is below.
func (n *Node) top() *Node {
	if n.Parent == nil {
		return n
	}
	return n.Parent.top()
}

// Entry says which objects of the entry folder the command applies itself.
//
// The entry often holds files that one of its own Kustomizations or layers applies, with other patches
// and variables. Those files are excluded. Only their bootstrap objects are kept: those without which a
// root Kustomization that applies itself could not begin. The zero value excludes nothing.
type Entry struct {
	// excluded holds, by its resolved name, each excluded file with its bootstrap objects.
	excluded map[string][]object.Ref
}

// SkipsFile reports whether a file need not be read at all.
func (e *Entry) SkipsFile(file string) bool {
	kept, excluded := e.excluded[file]
	return excluded && len(kept) == 0
}

// Excludes reports whether an object is left to the set that applies its file.
func (e *Entry) Excludes(o manifest.Object) bool {
	kept, excluded := e.excluded[o.Root]
	return excluded && !slices.Contains(kept, object.RefOf(o.Unstructured))
}

// Exclude excludes those of the entry's files that a set among the nodes has read. It reports whether
// there were new ones, in which case the entry must be read and built again.
func (e *Entry) Exclude(files []string, nodes []*Node) (more bool) {
	readers := map[string][]*Node{}
	for _, node := range nodes {
		for _, file := range node.Files {
			readers[file] = append(readers[file], node.top())
		}
	}
	if e.excluded == nil {
		e.excluded = map[string][]object.Ref{}
	}
	for _, file := range files {
		if _, known := e.excluded[file]; !known && len(readers[file]) > 0 {
			e.excluded[file], more = nil, true
		}
	}
	if !more {
		return false
	}
	// A root is applied only by itself, or by sets that it applies in turn.
	isRoot := func(node *Node) bool {
		appliers := readers[node.file()]
		return node.Parent == nil && len(appliers) > 0 &&
			!slices.ContainsFunc(appliers, func(applier *Node) bool { return !slices.Contains(readers[applier.file()], node) })
	}
	for node := range bootstrapObjects(nodes, isRoot) {
		if kept, excluded := e.excluded[node.file()]; excluded && node.Parent == nil && !node.Implied {
			e.excluded[node.file()] = append(kept, node.Named)
		}
	}
	return true
}

// bootstrapObjects returns the roots, with their namespaces and all that they were built from.
func bootstrapObjects(nodes []*Node, isRoot func(*Node) bool) map[*Node]bool {
	byRef := map[object.Ref]*Node{}
	for _, node := range nodes {
		byRef[node.Object.Ref()] = node
	}
	needed := map[*Node]bool{}
	var need func(*Node)
	need = func(node *Node) {
		if node.Parent != nil {
			need(node.Parent)
		}
		writable := node.Addon || (!node.Encrypted && !hasVariables(node.Object))
		if needed[node] || !writable {
			return
		}
		needed[node] = true
		for _, ref := range append(slices.Clone(node.Reads), object.NewRef(object.Namespace, "", node.Object.Namespace)) {
			// A Kustomization takes the ConfigMaps of variables that it applies from its own build.
			if input := byRef[ref]; input != nil && (ref.GroupKind() != object.ConfigMap || !slices.Contains(node.Files, input.file())) {
				need(input)
			}
		}
	}
	for _, node := range nodes {
		if isRoot(node) {
			need(node)
		}
	}
	return needed
}

func hasVariables(o *object.Object) bool {
	return slices.ContainsFunc(fault.Leaves(o.ToUnstructured().Object), func(leaf string) bool { return strings.Contains(leaf, "${") })
}

// CheckVariables refuses to write, as they are, the files that a Kustomization with postBuild seems meant
// to substitute in. Without its source on this machine, only its path shows that they are its files.
func (e *Entry) CheckVariables(nodes []*Node) (problems manifest.Problems) {
	isKustomization := func(node *Node) bool { return node.Object.Ref().GroupKind() == fluxapi.Kustomization.GroupKind() }
	for _, set := range nodes {
		_, substitutes, _ := unstructured.NestedFieldNoCopy(set.Manifest.Object, "spec", "postBuild")
		if !isKustomization(set) || !substitutes || len(set.Files) > 0 {
			continue
		}
		folder := strings.TrimSuffix(path.Clean("/"+pathOf(set)), "/") + "/"
		for _, node := range nodes {
			_, excluded := e.excluded[node.file()]
			if node.Parent != nil || isKustomization(node) || excluded || !strings.Contains(filepath.ToSlash(node.file()), folder) || !hasVariables(node.Object) {
				continue
			}
			problems.Errorf(node.Manifest.At(), "%s has ${variables} that %s must substitute; "+
				"pass --source with the root of its repository, or apply only that Kustomization and its source", node.Object.Ref(), set.Object.Ref())
		}
	}
	return problems
}

// pathOf returns the folder of its source that a Kustomization builds.
func pathOf(node *Node) string {
	folder, _, _ := unstructured.NestedString(node.Manifest.Object, "spec", "path")
	return folder
}

// StaysEncrypted reports whether an object asks to be applied with its ciphertext.
func StaysEncrypted(u *unstructured.Unstructured) bool {
	return flux.DecryptionDisabled(u.GetAnnotations())
}
