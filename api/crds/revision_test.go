package crds

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"testing"
)

func TestAChangedDefinitionHasANewRevision(t *testing.T) {
	var entries map[string]struct{ SHA256 string }
	if err := json.Unmarshal(revisions, &entries); err != nil {
		t.Fatal(err)
	}
	for data := range read("") {
		crd := parse(data)
		recorded := entries[crd.Spec.Group+"_"+crd.Spec.Names.Plural+".yaml"].SHA256
		if Revision(crd) < 1 || recorded != fmt.Sprintf("%x", sha256.Sum256(data)) {
			t.Errorf("%s has changed since revision %d, so no cluster would get the change; run make generate", crd.Name, Revision(crd))
		}
	}
}
