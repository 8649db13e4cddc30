package apply

import (
	"encoding/base64"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestWhoKeepsAField(t *testing.T) {
	const adopted = "" // There is no earlier manifest.
	certificate := base64.StdEncoding.EncodeToString([]byte("-----BEGIN CERTIFICATE-----"))
	by := func(manager, path string) string { return entry(manager, "Update", 0, "spec."+path) }
	scaled := func(manager string) string { return entry(manager, "Update/scale", 0, "spec.replicas") }
	for name, c := range map[string]struct {
		before, now, live, entry string
		exclusive                bool
		// applied is what is left of now. kept has D for drift, N for new, or - for neither.
		applied, kept string
	}{
		"adoption":                      {adopted, "a: 1", "a: 2", by("Terraform", "a"), false, "a: 1", ""},
		"a change":                      {"a: 1", "a: 3", "a: 2", by("tuner", "a"), false, "a: 3", ""},
		"a new field":                   {"b: 1", "a: 1, b: 1", "a: 2", by("tuner", "a"), false, "a: 1, b: 1", ""},
		"a change beside it":            {"a: 1, b: 1", "a: 1, b: 2", "a: 2", by("tuner", "a"), false, "b: 2", "D"},
		"the value of another field":    {"a: 1, b: 3", "a: 3, b: 3", "a: 2", by("tuner", "a"), false, "a: 3, b: 3", ""},
		"an edit by hand":               {"a: 1", "a: 1", "a: 2", by("kubectl-edit", "a"), false, "a: 1", ""},
		"the same value":                {"a: 1Gi", "a: 1024Mi", "a: 1Gi", by("tuner", "a"), false, "a: 1024Mi", ""},
		"an exclusive owner":            {"a: 1", "a: 1", "a: 2", by("tuner", "a"), true, "a: 1", ""},
		"a shorter list":                {"a: [x, z]", "a: [x]", "a: [z]", by("tuner", "a"), false, "a: [x]", ""},
		"a list filled in":              {"a: [{b: 1}]", "a: [{b: 1}]", "a: [{b: 1, c: 1}]", by("injector", "a"), false, "", "-"},
		"an item that moved":            {"l: [{name: m, a: 1}]", "l: [{name: o}, {name: m, a: 1}]", "l: [{name: m, a: 2}]", by("tuner", "l.[m].a"), false, "l: [{name: o}, {name: m}]", "D"},
		"an item that changed":          {"l: [{name: m, a: 1}, {name: o, a: 3}]", "l: [{name: m, a: 3}]", "l: [{name: m, a: 2}]", by("tuner", "l.[m].a"), false, "l: [{name: m, a: 3}]", ""},
		"an autoscaler":                 {"replicas: 1", "replicas: 1", "replicas: 5", scaled("kube-controller-manager"), false, "", "-"},
		"an autoscaler, and a change":   {"replicas: 1", "replicas: 2", "replicas: 5", by("my-autoscaler", "replicas"), false, "", "N"},
		"an autoscaler, when exclusive": {"replicas: 1", "replicas: 1", "replicas: 5", scaled("keda"), true, "", "-"},
		"an unknown scaler":             {"replicas: 1", "replicas: 1", "replicas: 5", scaled("script"), false, "", "D"},
		"kubectl scale":                 {"replicas: 1", "replicas: 1", "replicas: 5", scaled("kubectl"), false, "replicas: 1", ""},
		"the creator's replicas":        {adopted, "replicas: 1", "replicas: 5", by("Terraform", "replicas"), false, "replicas: 1", ""},
		"a placeholder":                 {"a: ''", "a: ''", "a: x", by("injector", "a"), false, "", "-"},
		"an empty list":                 {"a: []", "a: []", "a: [x]", by("aggregator", "a"), false, "", "-"},
		"a named placeholder, adopted":  {adopted, "a: PLACEHOLDER", "a: x", by("injector", "a"), false, "", "N"},
		"a value that is emptied":       {"a: z", "a: ''", "a: x", by("tuner", "a"), false, "a: ''", ""},
		"a new CA placeholder":          {"b: 1", "caBundle: Cg==", "caBundle: x", by("injector", "caBundle"), true, "", "-"},
		"a new CA":                      {"caBundle: ''", "caBundle: " + certificate, "caBundle: x", by("injector", "caBundle"), false, "caBundle: " + certificate, ""},
	} {
		var last history
		if c.before != adopted {
			last.hashes = hashFields(manifest(t, "X", "spec: {"+c.before+"}").Object, maxHashes)
		}
		live := manifest(t, "X", "spec: {"+c.live+"}, metadata: {managedFields: ["+c.entry+"]}")
		applied, fields := withoutKeptFields(manifest(t, "X", "spec: {"+c.now+"}"), live, Owner{Manager: Manager, Exclusive: c.exclusive}, last)
		if diff := cmp.Diff(manifest(t, "X", "spec: {"+c.applied+"}"), applied); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		kept := ""
		for _, field := range fields {
			kept += map[[2]bool]string{{}: "-", {true, false}: "D", {false, true}: "N", {true, true}: "DN"}[[2]bool{field.Drift, field.New}]
		}
		if warns := fields.Warning(object.Ref{}) != ""; kept != c.kept || warns != strings.ContainsAny(c.kept, "DN") {
			t.Errorf("%s: keeps %q, want %q; warns: %t", name, kept, c.kept, warns)
		}
	}
}

func TestAKeyMayBeLeftToItsDefault(t *testing.T) {
	live := manifest(t, "X", `spec: {ports: [{port: 80, protocol: TCP, name: mesh}]}, metadata: {managedFields: [
		{manager: mesh, fieldsV1: {"f:spec": {"f:ports": {'k:{"port":80,"protocol":"TCP"}': {"f:name": {}}}}}}]}`)
	drift := Owner{Manager: Manager}.DriftOf(manifest(t, "X", "spec: {ports: [{port: 80, name: web}]}"), live)
	if want := `keeps fields that mesh changed: spec.ports[port=80,protocol="TCP"].name`; drift.Repair != nil || !strings.HasSuffix(drift.Kept.Warning(object.Ref{}), want) {
		t.Errorf("got %+v", drift)
	}
}

func TestARecordIsBounded(t *testing.T) {
	data := map[string]any{}
	for i := range 5000 {
		data[fmt.Sprint(i)] = "x"
	}
	large := map[string]any{"data": data}
	if got, all := len(hashFields(large, maxHashes)), len(hashFields(large, math.MaxInt)); got != maxHashes*hashSize || all < 5000*hashSize {
		t.Errorf("%d bytes, of %d", got, all)
	}
}

func TestWriteSetsWhatIsNew(t *testing.T) {
	e := newEnv(t)
	ref := e.create("ConfigMap", "metadata: {name: c}, data: {a: old, b: old, theirs: x}")
	marked := func(data string) *unstructured.Unstructured {
		return e.owner.WithMetadata(WithDigest(object.FromUnstructured(e.manifest("ConfigMap", "metadata: {name: c}, data: {"+data+"}")), e.namespace))
	}
	write := func(data, want, wantKept string) {
		t.Helper()
		for _, options := range []Options{{DryRun: true}, {}} {
			written, err := e.applier().Write(t.Context(), marked(data), object.FromUnstructured(e.get(ref)), options)
			must.Succeed(t, err)
			if got := fmt.Sprint(written.Object.Object["data"]); got != want || !strings.HasSuffix(written.Kept.Warning(ref), wantKept) || written.Kept.Drifted() != (wantKept != "") {
				t.Fatalf("%+v: got %s with %v, want %s", options, got, written.Kept, want)
			}
		}
	}
	write("a: one, b: one", "map[a:one b:one theirs:x]", "")
	e.patch("tuner", ref, `{"data": {"a": "tuned"}}`)
	write("a: one, b: two", "map[a:tuned b:two theirs:x]", "tuner changed: data.a")

	// A repair keeps the record, so the next write still knows what is new.
	e.patch("kubectl-edit", ref, `{"data": {"b": "edited"}}`)
	drift := must.Get(e.applier().FindDrift(t.Context(), marked("a: one, b: two")))
	must.Get(e.applier().Apply(t.Context(), drift.Repair, Options{Force: true}))
	if drift = must.Get(e.applier().FindDrift(t.Context(), marked("a: one, b: two"))); drift.Repair != nil || !drift.Kept.Drifted() {
		t.Fatalf("after the repair: %+v", drift)
	}
	write("a: one, b: three", "map[a:tuned b:three theirs:x]", "tuner changed: data.a")
	write("a: two, b: three", "map[a:two b:three theirs:x]", "")
	if got := must.Get(readRecord(e.get(ref))).Origin; got != originAdopted {
		t.Errorf("the origin is %q", got)
	}

	e.patch("later", ref, `{"metadata": {"annotations": {"keelson.dev/applied": "{\"format\": 2}"}}}`)
	if _, err := e.applier().Write(t.Context(), marked("a: three"), object.FromUnstructured(e.get(ref)), Options{}); !format.IsLater(err) {
		t.Errorf("over a later record: %v", err)
	}
}

func TestWhatWasCreatedIsDeletedWhoeverFillsIt(t *testing.T) {
	e := newEnv(t)
	u := e.owner.WithMetadata(object.FromUnstructured(e.manifest("ConfigMap", "metadata: {name: bundle}")))
	must.Get(e.applier().Write(t.Context(), u, nil, Options{}))
	e.patch("injector", object.RefOf(u), `{"data": {"ca.crt": "x"}}`)
	e.expectDeleted(e.pruner(), object.RefOf(u))
}

func TestHandEditsAreNotTheContentOfAnAdoptedObject(t *testing.T) {
	e := newEnv(t)
	for name, c := range map[string]struct{ manifest, want string }{
		"labelled": {"type: Opaque", "map[a:eA== b:eA==]"},
		"replaced": {"data: {a: eA==}", "map[a:eA==]"},
	} {
		theirs := object.FromUnstructured(e.manifest("Secret", "metadata: {name: "+name+"}, data: {a: eA==, b: eA==}"))
		must.Get(Applier{Cluster: e.cluster, Owner: Owner{Manager: "kubectl-create"}}.Create(t.Context(), theirs))
		u := e.owner.WithMetadata(object.FromUnstructured(e.manifest("Secret", "metadata: {name: "+name+"}, "+c.manifest)))
		for range 2 {
			live := e.get(theirs.Ref())
			must.Succeed(t, e.applier().TakeHandEdits(t.Context(), u, live))
			if got := fmt.Sprint(must.Get(e.applier().Write(t.Context(), u, object.FromUnstructured(live), Options{})).Object.Object["data"]); got != c.want {
				t.Errorf("%s: got %s", name, got)
			}
		}
	}
}

func TestWriteRevision(t *testing.T) {
	e := newEnv(t)
	e.owner = ReleaseOwner(e.namespace, "app", "helm")
	ref := e.apply("ConfigMap", "metadata: {name: c}, data: {a: one}")
	e.patch("tuner", ref, `{"data": {"a": "tuned"}}`)
	revision := func(data string) *object.Object {
		return object.FromUnstructured(e.manifest("ConfigMap", "metadata: {name: c}, data: {"+data+"}"))
	}
	write := func(data string, force bool) (string, error) {
		_, err := e.applier().WriteRevision(t.Context(), e.owner.WithMetadata(revision(data)), revision("a: one"), Options{Force: force})
		return fmt.Sprint(e.get(ref).Object["data"]), err
	}
	if got, err := write("a: one, b: two", false); got != "map[a:tuned b:two]" {
		t.Errorf("a change beside the field: %s, %v", got, err)
	}
	if _, err := write("a: two", false); !fault.IsFieldConflict(err) {
		t.Errorf("a change of the field: %v", err)
	}
	if got, err := write("a: two", true); got != "map[a:two]" {
		t.Errorf("by force: %s, %v", got, err)
	}
}
