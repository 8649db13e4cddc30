package addonslayer_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// TestKraansTestdata deploys kraan's own layers, with nothing changed but the two sources' URLs. It
// runs under kraan's and Flux's CRDs if those are beside the checkout.
func TestKraansTestdata(t *testing.T) {
	checkout, charts := os.Getenv("KEELSON_TEST_KRAAN"), os.Getenv("KEELSON_TEST_CHARTS")
	if checkout == "" || charts == "" {
		t.Skip("needs KEELSON_TEST_KRAAN naming a checkout of kraan, and KEELSON_TEST_CHARTS a folder with the chart podinfo")
	}
	t.Parallel()
	w := worldOn(t, sandboxtest.New(t))
	for _, api := range []string{"kraan", "flux"} {
		paths, _ := filepath.Glob("../../../../shared/crds/" + api + "/*.yaml")
		for _, path := range paths {
			w.Create(readFile(t, path))
		}
	}
	testdata, repository := readTree(t, checkout, "testdata"), sourcetest.NewRepository(t, sourcetest.Options{})
	repository.Add(sourcetest.Pack(t, readTree(t, filepath.Join(charts, "podinfo"), ".")))
	w.revision = "master@sha1:" + w.repo.Commit("master", testdata)
	w.Create(testdata["testdata/namespaces.yaml"] + "\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: gotk-system}}")
	w.Operator()

	deploy := func(folder string) {
		address := regexp.MustCompile(`url: .*`)
		w.Create(address.ReplaceAllString(testdata[folder+"/addons-source.yaml"], "url: "+w.repo.URL))
		w.Create(address.ReplaceAllString(testdata[folder+"/addons-repo.yaml"], "url: "+repository.URL))
		w.Create(testdata[folder+"/addons.yaml"])
		for _, name := range fourLayers {
			layer := w.Object(layerAPI, "AddonsLayer", name)
			layer.Await(state+" {.status.revision} {.status.observedGeneration}", "Deployed "+w.revision+" "+layer.Field("{.metadata.generation}"))
		}
	}
	const identity = "{.metadata.uid} {.status.history[*].version} {.status.history[0].testHooks.*.phase}"
	deploy("testdata/addons")
	w.Object(layerAPI, "AddonsLayer", "bootstrap").Expect(resources, "integration-test Deployed;microservice-1 Deployed;microservice-2 Deployed;")
	w.Object(helmAPI, "HelmRelease", "bootstrap/integration-test").Expect("{.spec.values.kraanVersion} "+keelsontest.Condition("TestSuccess", "status"), "0.1.01 True")
	moving, workload := w.Object(helmAPI, "HelmRelease", "bootstrap/microservice-2"), w.Object("apps/v1", "Deployment", "bootstrap/microservice-2-podinfo")
	before, uid := moving.Field(identity), workload.UID()

	deploy("testdata/addons-orphan")
	moving.Expect(belongsTo+orphaned+" "+identity, "apps apps "+before)
	workload.Expect("{.metadata.uid}", uid)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// readTree returns the files in a folder of root, by their paths from root.
func readTree(t *testing.T, root, folder string) files {
	t.Helper()
	tree := files{}
	if err := fs.WalkDir(os.DirFS(root), folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			tree[path] = readFile(t, filepath.Join(root, path))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return tree
}

// TestLayerThatKraanLeft starts from the objects and marks that kraan writes.
func TestLayerThatKraanLeft(t *testing.T) {
	w := newWorld(t)
	operator := w.Operator()
	w.Create(w.chartSource("charts") + release("app") + release("orphan") + release("expired"))
	for _, name := range []string{"app", "orphan", "expired"} {
		w.release(name).Await(keelsontest.Condition("Ready", "status"), "True")
	}
	operator.Interrupt()
	w.begin(files{"one/all.yaml": release("app") + configMap("skipped", "a: b")}, layer("one", "interval: 1h"))
	one := w.layer("one")
	one.PatchAs("kraan-controller", `{"metadata":{"finalizers":["finalizers.kraan.io"]}}`)
	one.PatchAs("kraan-controller", `{"status":{"state":"Pruning","version":"1","revision":"","observedGeneration":1}}`, "status")
	since := time.Now().UTC().Add(-time.Minute).Format("2006-01-02T15.04.05Z")
	for name, label := range map[string]string{"app": "null", "orphan": strconv.Quote(since), "expired": `"2020-03-05T14.06.50Z"`} {
		w.release(name).PatchAs("kraan-controller", `{"spec":{"interval":"1h0m0s"},"metadata":{"labels":{"kraan/layer":"NAMESPACE-one","orphaned":`+label+`},"ownerReferences":[
			{"apiVersion":"kraan.io/v1alpha1","kind":"AddonsLayer","name":"NAMESPACE-one","controller":true,"blockOwnerDeletion":true,"uid":"`+one.UID()+`"}]}}`)
	}
	before := w.identity("app")

	w.Operator()
	w.release("expired").AwaitAbsent()
	w.release("orphan").Expect(orphaned+"{.metadata.deletionTimestamp}", since)
	one.Patch(`{"spec":{"interval":"30s"}}`)
	w.awaitDeployed("one")
	w.ExpectHistory("orphan", "")
	w.expectUntouched("app", before)
	w.config("skipped").ExpectAbsent()
	one.AwaitContains(warnings, "ConfigMap NAMESPACE/skipped is not applied, as under kraan")

	one.Patch(`{"metadata":{"annotations":{"keelson.dev/layer-kinds":"all"}}}`)
	w.config("skipped").Await("{.data.a}", "b")
	one.Await(warnings, "")
}
