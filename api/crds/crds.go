// Package crds holds the CustomResourceDefinitions generated from Keelson's API types.
// Nothing is parsed until it is asked for, and each call returns a copy that the caller owns.
package crds

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"iter"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// Each file is named GROUP_PLURAL.yaml.
//
//go:embed *.yaml
var files embed.FS

// For returns the definition of one kind, if Keelson has it.
func For(gk schema.GroupKind) (*apiextensionsv1.CustomResourceDefinition, bool) {
	// Only spec.names.kind has this indentation, so the other kinds of the group need no parsing.
	kindLine := []byte("\n    kind: " + gk.Kind)
	for data := range read(gk.Group + "_") {
		if !bytes.Contains(data, kindLine) {
			continue
		}
		if crd := parse(data); crd.Spec.Group == gk.Group && crd.Spec.Names.Kind == gk.Kind {
			return crd, true
		}
	}
	return nil, false
}

// Has reports whether Keelson has the definition of a name, which is PLURAL.GROUP.
func Has(name string) bool {
	plural, group, _ := strings.Cut(name, ".")
	_, err := fs.Stat(files, group+"_"+plural+".yaml")
	return err == nil
}

// All returns every definition, sorted by group and plural name.
func All() []*apiextensionsv1.CustomResourceDefinition { return parseAll("") }

// OfGroup returns those of one API group.
func OfGroup(group string) []*apiextensionsv1.CustomResourceDefinition { return parseAll(group + "_") }

func parseAll(prefix string) (all []*apiextensionsv1.CustomResourceDefinition) {
	for data := range read(prefix) {
		all = append(all, parse(data))
	}
	return all
}

// read yields the content of the files whose names start with prefix.
func read(prefix string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		entries, err := fs.ReadDir(files, ".")
		must(err)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), prefix) {
				continue
			}
			data, err := files.ReadFile(entry.Name())
			must(err)
			if !yield(data) {
				return
			}
		}
	}
}

func parse(data []byte) *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	must(yaml.Unmarshal(data, crd))
	return crd
}

// must panics because the files are part of the program: only a broken build can fail.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("embedded CRDs: %w", err))
	}
}
