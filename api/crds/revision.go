package crds

import (
	_ "embed"
	"encoding/json"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// revisions has an entry for each file. `go generate` raises its revision when the file changes.
//
//go:embed revisions.json
var revisions []byte

// Revision numbers the content of one of Keelson's definitions, from 1. A later Keelson never has a
// lower number, so this orders definitions where the names of builds cannot.
func Revision(crd *apiextensionsv1.CustomResourceDefinition) int {
	var entries map[string]struct {
		Revision int `json:"revision"`
	}
	must(json.Unmarshal(revisions, &entries))
	return entries[crd.Spec.Group+"_"+crd.Spec.Names.Plural+".yaml"].Revision
}
