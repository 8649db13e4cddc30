package apply

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

// entry is a managedFields entry, last changed some seconds after the object was created. Each
// path is a dotted list of fields, in which a word in brackets is the name of a list's item.
func entry(manager, operation string, seconds int, paths ...string) string {
	set := fieldpath.NewSet()
	for _, path := range paths {
		var steps []any
		for step := range strings.SplitSeq(path, ".") {
			if name, isItem := strings.CutPrefix(step, "["); isItem {
				steps = append(steps, fieldpath.KeyByFields("name", strings.TrimSuffix(name, "]")))
			} else {
				steps = append(steps, strings.ReplaceAll(step, "_", "."))
			}
		}
		set.Insert(fieldpath.MakePathOrDie(steps...))
	}
	operation, subresource, _ := strings.Cut(operation, "/")
	return fmt.Sprintf("{manager: %s, operation: %s, subresource: '%s', time: '2026-01-01T00:00:%02dZ', fieldsV1: %s}",
		manager, operation, subresource, seconds, must.Get(set.ToJSON()))
}

func TestPartlyOwned(t *testing.T) {
	const mark = "metadata.annotations.keelson_dev/owner"
	own := func(seconds int, paths ...string) string {
		return entry("keelson", "Apply", seconds, append(paths, mark)...)
	}
	secret := func(seconds int) string {
		return entry("kubectl-create", "Update", seconds, "data", "data.key", "type")
	}
	const image, selector = "spec.template.spec.containers.[main].image", "spec.selector"
	deployment := entry("Terraform", "Update", 0, selector, "spec.replicas", "spec.strategy", "spec.strategy.type", "spec.template.spec.containers", image)

	for name, c := range map[string]struct {
		kind    string
		origin  origin
		entries []string
		want    bool
	}{
		"made":                                {"Secret", "", []string{own(0, "data.key")}, false},
		"no managedFields":                    {"Secret", "", nil, false},
		"labelled":                            {"Secret", originAdopted, []string{secret(0), own(0)}, true},
		"labelled, with no record":            {"Secret", "", []string{secret(0), own(9)}, true},
		"labelled in the same second":         {"Secret", "", []string{secret(0), own(0)}, true},
		"labelled, and rotated since":         {"Secret", "", []string{secret(20), own(9)}, true},
		"labelled after an apply":             {"Secret", "", []string{entry("kubectl", "Apply", 20, "stringData.key"), own(9)}, true},
		"given one more key":                  {"Secret", "", []string{secret(20), own(9, "data.mine")}, true},
		"given one more key after apply":      {"ConfigMap", "", []string{entry("kubectl", "Apply", 0, "data.key"), own(0, "data.mine")}, true},
		"adopted whole":                       {"Secret", originAdopted, []string{secret(0), own(9, "data.key")}, false},
		"adopted whole through stringData":    {"Secret", "", []string{secret(0), own(9, "stringData.key")}, false},
		"a key that is named as a default":    {"ConfigMap", originAdopted, []string{entry("a", "Update", 0, "data", "data.type"), own(9, "data.mine")}, true},
		"labelled, with nothing but defaults": {"networking.k8s.io/v1/NetworkPolicy", "", []string{entry("a", "Update", 0, "spec.policyTypes"), own(9)}, true},
		"made, and filled in":                 {"ConfigMap", originCreated, []string{entry("injector", "Update", 0, "data", "data.key"), own(9)}, false},
		"made, and filled in later":           {"ConfigMap", "", []string{entry("injector", "Update", 5, "data", "data.key"), own(0)}, false},
		"made, filled in and upgraded":        {"Secret", "", []string{entry("injector", "Update", 0, "data", "data.key"), own(9)}, false},
		"made, and given a key by hand":       {"ConfigMap", "", []string{entry("kubectl-edit", "Update", 5, "data.more"), own(9, "data.key")}, false},
		"made with an empty map":              {"ConfigMap", "", []string{entry("injector", "Update", 5, "data", "data.key"), own(0, "data")}, false},
		"made, and aggregated":                {"ClusterRole", "", []string{entry("clusterrole-aggregation-controller", "Apply", 0, "rules"), own(9, "aggregationRule")}, false},
		"restored from a backup":              {"Secret", "", []string{entry("velero", "Update", 0, mark, "data", "data.key", "type"), own(9)}, false},
		"marked by hand":                      {"Secret", "", []string{entry("kubectl-create", "Update", 0, mark, "data", "data.key", "type"), own(9)}, true},
		"a release's, and labelled": {
			"Secret", "", []string{entry("helm", "Update", 0, "metadata.annotations.meta_helm_sh/release-name", "data", "data.key", "type"), own(9)}, true,
		},
		"only defaults are left":      {deploymentKind, originAdopted, []string{deployment, own(9, selector, image)}, false},
		"only the image is set":       {deploymentKind, "", []string{deployment, own(9, image)}, true},
		"only others' status is left": {"x.test/v1/X", originAdopted, []string{entry("a", "Update/status", 0, "status.a"), entry("b", "Update", 0, "status.b"), own(9)}, false},
		"a custom resource's field":   {"x.test/v1/X", "", []string{entry("a", "Update", 0, "spec", "spec.replicas"), own(9, "spec.size")}, true},
		"suspended by Keelson":        {"x.test/v1/X", originAdopted, []string{entry("keelson-controller", "Update", 9, "spec.suspend"), own(9, "spec.size")}, false},
		"a labelled Node":             {"Node", "", []string{entry("kubelet", "Update", 0, "metadata.labels", "metadata.labels.os"), own(9, "metadata.labels.mine")}, true},
		"a declared Namespace":        {"Namespace", originAdopted, []string{entry("a", "Update", 0, "metadata.labels", "metadata.labels.team"), own(9)}, false},
	} {
		owner := SetOwner(object.Ref{Kind: "AddonSet", Name: "set"})
		live := manifest(t, c.kind, "metadata: {creationTimestamp: '2026-01-01T00:00:00Z', managedFields: ["+strings.Join(c.entries, ", ")+"]}")
		live.SetAnnotations(map[string]string{AnnotationApplied: record{Origin: c.origin}.String()})
		owner.mark(live)
		ref := object.RefOf(live)
		if got := ownershipOf(ref, live, owner).partial(func(path fieldpath.Path) bool { return isBuiltinDefault(ref, path) }); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestALayerInheritsAnObjectWhole(t *testing.T) {
	owner := SetOwner(object.Ref{Kind: "AddonsLayer", Name: "one"})
	owner.Labels, owner.Controller = map[string]string{"layer": "one"}, &metav1.OwnerReference{UID: "layer", Controller: new(true)}
	for marks, want := range map[string]bool{
		entry("kraan-controller", "Update", 9, "metadata.labels.layer"): false,
		entry("keelson", "Apply", 9, "metadata.labels.layer"):           true,
	} {
		live := manifest(t, "ConfigMap", "metadata: {managedFields: ["+entry("kubectl-create", "Update", 0, "data.key")+", "+marks+"]}")
		live.SetCreationTimestamp(*live.GetManagedFields()[0].Time)
		owner.mark(live)
		if got := ownershipOf(object.RefOf(live), live, owner).partial(func(fieldpath.Path) bool { return false }); got != want {
			t.Errorf("marked by %s: got %t", marks, got)
		}
	}
}

func TestWithdrawn(t *testing.T) {
	const list = "spec.containers."
	theirs := entry("other", "Update", 0, "metadata.labels.both", "spec.both", list+"[theirs].name", list+"[patched].image")
	live := manifest(t, "X", `spec: {both: 1, mine: 1, unowned: 1, containers: [{name: mine, defaulted: 1},
		{name: theirs, probe: {port: 1, defaulted: 1}}, {name: patched, image: x}]},
		metadata: {labels: {both: x, mine: x}, finalizers: [theirs], managedFields: [`+theirs+`, `+
		entry("keelson", "Apply", 9, "metadata.labels.both", "metadata.labels.mine", "spec.both", "spec.mine",
			list+"[mine].name", list+"[theirs].name", list+"[theirs].probe.port", list+"[patched].name")+`]}`)
	owner := SetOwner(object.Ref{Kind: "AddonSet", Name: "set"})
	owner.mark(live)

	want := manifest(t, "X", `spec: {both: 1, unowned: 1, containers: [{name: theirs}, {name: patched, image: x}]},
		metadata: {labels: {both: x}, annotations: {}, finalizers: [theirs], managedFields: [`+theirs+`]}`)
	want.SetManagedFields(want.GetManagedFields())
	if diff := cmp.Diff(want, withdrawn(live, owner, true)); diff != "" {
		t.Error(diff)
	}
	want.Object["spec"] = live.Object["spec"]
	if diff := cmp.Diff(want, withdrawn(live, owner, false)); diff != "" {
		t.Errorf("without the content: %s", diff)
	}
}
