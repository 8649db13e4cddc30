package addonslayer

import (
	"encoding/json"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestDataHasNoOwnerReferenceToItsLayer(t *testing.T) {
	owner := ownerOf(&kraan.AddonsLayer{ObjectMeta: metav1.ObjectMeta{Name: "one", UID: "uid"}})
	const statefulSet = "apiVersion: apps/v1, kind: StatefulSet, spec: {volumeClaimTemplates: [{}], persistentVolumeClaimRetentionPolicy: "
	for manifest, isData := range map[string]bool{
		"apiVersion: v1, kind: ConfigMap":        false,
		"apiVersion: v1, kind: PersistentVolume": true,
		statefulSet + "{whenDeleted: Delete}}":   true,
		statefulSet + "{whenDeleted: Retain}}":   false,
	} {
		var u unstructured.Unstructured
		must.Succeed(t, yaml.Unmarshal([]byte("{"+manifest+"}"), &u))
		written := owner.WithMetadata(object.FromUnstructured(&u))
		if references := written.GetOwnerReferences(); (len(references) == 0) != isData {
			t.Errorf("%s is written with the references %v", manifest, references)
		}

		written.SetOwnerReferences([]metav1.OwnerReference{*owner.Controller})
		live, want := object.FromUnstructured(written), "null"
		if isData {
			want = `{"metadata":{"ownerReferences":[]}}`
		}
		patch := (&build{memo: &memo{}, unit: &addon.Unit{}}).amend(addon.Member{Ref: live.Ref(), Live: live})
		if got := string(must.Get(json.Marshal(patch))); got != want {
			t.Errorf("%s, with a reference from earlier, gets the patch %s", manifest, got)
		}
	}
}
