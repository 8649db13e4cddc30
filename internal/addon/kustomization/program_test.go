package kustomization_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// overlayInputs are the files that the features below refer to.
var overlayInputs = files{
	"base/kustomization.yaml": "namespace: base\nresources: [web.yaml, more.json, list.yaml]\nconfigMapGenerator: [{name: settings, literals: [a=1, b=on]}]\n",
	"base/web.yaml": `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: &labels {app: web}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata:
      labels:
        <<: *labels
        release: "1.10"
    spec:
      serviceAccountName: web
      containers:
      - name: web
        image: example.test/web:1
        args: ["$(SERVICE)", "yes", "0755"]
        envFrom: [{configMapRef: {name: settings}}]
        env: [{name: A, value: a}, {name: B, value: b}]
      volumes: [{name: keys, secret: {secretName: keys, defaultMode: 0440}}]
--- # The service.
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {day: "2024-02-29"}}
spec: {selector: {app: web}, ports: [{name: http, port: 80}]}
---
`,
	"base/more.json": `{"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "widget"},
"spec": {"large": 9007199254740993, "ratio": 0.5, "text": "a\u00e9<\n", "flag": "no", "configName": "settings", "parts": [{"name": "a", "size": 1}]}}`,
	"base/list.yaml": `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: web}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
  subjects: [{kind: ServiceAccount, name: web}]
- apiVersion: example.test/v1
  kind: Gadget
  metadata: {name: gadget}
  spec: {switch: on, day: 2024-02-29, octal: 010, exponent: 1e3, nothing: null, folded: "a\n  b\n"}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: local, annotations: {config.kubernetes.io/local-config: "true"}}}
`,
	"app/vars.env":    "# A comment.\nUSER=ann\nQUOTED=\"a b\"\n",
	"app/blob.bin":    "\x00\xff\r\n",
	"app/script.sh":   "#!/bin/sh\r\necho '---'  \n",
	"app/merge.yaml":  "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {template: {spec: {containers: [{name: web, env: [{name: A, $patch: delete}]}]}}}\n",
	"app/remove.yaml": "$patch: delete\napiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRoleBinding\nmetadata: {name: web}\n",
	"app/ops.json":    `[{"op": "add", "path": "/spec/ports/-", "value": {"name": "tls", "port": 443}}]`,
	"app/names.yaml":  "nameReference: [{kind: ConfigMap, fieldSpecs: [{kind: Widget, path: spec/configName}]}]\n",
	"app/copy.yaml":   "- source: {kind: Service, name: web}\n  targets: [{select: {kind: Widget}, fieldPaths: [spec.service], options: {create: true}}]\n",
	"app/labels.yaml": "apiVersion: builtin\nkind: LabelTransformer\nmetadata: {name: l}\nlabels: {tier: '1'}\nfieldSpecs: [{path: metadata/labels, create: true}]\n",
	"app/make.yaml":   "apiVersion: builtin\nkind: ConfigMapGenerator\nmetadata: {name: made, namespace: base}\nfiles: [script.sh]\n",

	"parts/own/kustomization.yaml":   "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nconfigMapGenerator: [{name: settings, behavior: merge, literals: [own=1]}]\n",
	"parts/added/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nlabels: [{pairs: {part: added}, includeTemplates: true}]\n",
}

// fileFeatures are fields of the folder's kustomization.yaml.
var fileFeatures = []string{
	"namespace: own", "namePrefix: own-", "nameSuffix: -own", "commonLabels: {common: 'true'}", "commonAnnotations: {note: 'a: b'}",
	"labels: [{pairs: {team: a}, includeSelectors: true}]", "images: [{name: example.test/web, newTag: '1.20'}]", "replicas: [{name: web, count: 3}]",
	"configMapGenerator: [{name: settings, behavior: merge, envs: [vars.env], files: [blob.bin, run=script.sh]}]",
	"secretGenerator: [{name: keys, namespace: base, files: [blob.bin], literals: [pin=0123]}]", "generatorOptions: {disableNameSuffixHash: true, labels: {made: 'yes'}}",
	"patches: [{path: merge.yaml}, {path: remove.yaml}]", "patchesStrategicMerge: [merge.yaml]",
	"patchesJson6902: [{target: {version: v1, kind: Service, name: web}, path: ops.json}]", "components: [../parts/own]",
	"configurations: [names.yaml]", "replacements: [{path: copy.yaml}]", "transformers: [labels.yaml]", "generators: [make.yaml]",
	"vars: [{name: SERVICE, objref: {apiVersion: v1, kind: Service, name: web}}]", "buildMetadata: [originAnnotations]", "sortOptions: {order: legacy}",
}

// specFeatures are fields of the Kustomization, each with the arguments of `kustomize edit` that do the same.
var specFeatures = map[string][]string{
	"targetNamespace: target":      {"set", "namespace", "target"},
	"namePrefix: spec-":            {"set", "nameprefix", "spec-"},
	"nameSuffix: -spec":            {"set", "namesuffix", "--", "-spec"},
	"components: [../parts/added]": {"add", "component", "../parts/added"},
	"images: [{name: example.test/web, newName: mirror.test/web, newTag: '2'}]": {"set", "image", "example.test/web=mirror.test/web:2"},
	`patches: [{target: {kind: Widget}, patch: '[{"op": "replace", "path": "/spec/parts/0/size", "value": 2}]'}]`: {
		"add", "patch", "--kind", "Widget", "--patch", `[{"op": "replace", "path": "/spec/parts/0/size", "value": 2}]`,
	},
}

// TestBuildsAsTheProgramDoes compares each feature alone, and then random mixtures.
func TestBuildsAsTheProgramDoes(t *testing.T) {
	t.Parallel()
	p, e := sourcetest.NewPrograms(t, "kustomize"), keelsontest.Offline(t)
	all := slices.Concat(fileFeatures, slices.Sorted(maps.Keys(specFeatures)))
	cases := slices.Collect(slices.Chunk(all, 1))
	random := rand.New(rand.NewPCG(keelsontest.Seed(), 0))
	for range 15 {
		cases = append(cases, slices.DeleteFunc(slices.Clone(all), func(string) bool { return random.IntN(2) == 0 }))
	}
	p.Write(overlayInputs)
	for path, text := range overlayInputs {
		e.Write(filepath.Join("repo", path), text)
	}
	editor := *p
	editor.Dir = filepath.Join(p.Dir, "app")
	for _, features := range cases {
		file, spec := "resources: [../base]\n", []string{}
		for _, feature := range features {
			if specFeatures[feature] == nil {
				file += feature + "\n"
			} else {
				spec = append(spec, feature)
			}
		}
		p.Write(files{"app/kustomization.yaml": file})
		for _, field := range spec {
			editor.Run("kustomize", append([]string{"edit"}, specFeatures[field]...)...)
		}
		built, err := p.Try("kustomize", "build", "app")
		if err != nil && len(features) == 1 { // Only a mixture may be one that cannot be built.
			t.Fatal(err)
		}

		e.Write("repo/app/kustomization.yaml", file)
		e.Write("root.yaml", kustomization("app", spec...))
		result := e.Run("render", "-f", "root.yaml", "--source", "repo=repo", "--no-charts", "--show-secrets")
		got := objectsIn(t, []byte(result.Stdout))
		delete(got, "Kustomization app")
		if diff := cmp.Diff(objectsIn(t, built), got); (result.Code != 0) != (err != nil) || diff != "" {
			t.Errorf("%q (-kustomize +Keelson):\n%s\nkustomize: %v\nKeelson: %s", features, diff, err, result.Stderr)
		}
	}
}

// What sops has encrypted builds to what kustomize makes of the files that sops decrypts, hashes in names included.
func TestEncryptedFolderBuildsAsTheProgramsDo(t *testing.T) {
	t.Parallel()
	p, e, key := sourcetest.NewPrograms(t, "kustomize", "sops"), keelsontest.Offline(t), sopstest.NewKey(t)
	p.Env, e.Vars = append(p.Env, "SOPS_AGE_KEY="+key.Identity), append(e.Vars, "SOPS_AGE_KEY="+key.Identity)
	const file = "namespace: app\nresources: [secret.yaml]\npatches: [{path: patch.yaml}]\nsecretGenerator: [{name: made, envs: [vars.env], files: [values.yaml, app.ini, key.bin]}]\n"
	p.Write(files{
		"app/kustomization.yaml": file,
		".sops.yaml":             fmt.Sprintf("creation_rules: [{path_regex: secret|patch, encrypted_regex: ^stringData$, age: %s}, {age: %[1]s}]", key.Recipient),
	})
	e.Write("repo/app/kustomization.yaml", file)
	for name, plain := range (files{
		"secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  # Rotated yearly.\n  port: '5432'\n  flag: 'on'\n",
		"patch.yaml":  "apiVersion: v1\nkind: Secret\nmetadata: {name: made}\nstringData: {password: hunter2}\n",
		"vars.env":    "# A comment.\nTOKEN=a=b\n", "values.yaml": "auth: {password: hunter2} # Beside.\n", "app.ini": "[db]\n; Above.\nuser = ann\n", "key.bin": "\x00\xff",
	}) {
		path := "app/" + name
		p.Write(files{path: plain})
		p.Run("sops", "encrypt", "--in-place", path)
		e.Write("repo/"+path, string(p.Read(path)))
		p.Run("sops", "decrypt", "--in-place", path)
	}
	e.Write("root.yaml", kustomization("app", "decryption: {provider: sops}"))
	got := objectsIn(t, []byte(e.OK("render", "-f", "root.yaml", "--source", "repo=repo", "--no-charts", "--show-secrets").Stdout))
	delete(got, "Kustomization app")
	if diff := cmp.Diff(objectsIn(t, p.Run("kustomize", "build", "app")), got); diff != "" {
		t.Errorf("(-programs +Keelson):\n%s", diff)
	}
}

// objectsIn reads a stream as the API server would get it, with stringData in data. It leaves out the labels by which Flux marks its objects.
func objectsIn(t *testing.T, stream []byte) map[string]map[string]any {
	objects := map[string]map[string]any{}
	for decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(stream)); ; {
		var u unstructured.Unstructured
		if err := decoder.Decode(&u); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatalf("%v in:\n%s", err, stream)
		}
		labels := u.GetLabels()
		maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, "kustomize.toolkit.fluxcd.io/") })
		if len(labels) == 0 {
			labels = nil
		}
		u.SetLabels(labels)
		object.FoldStringData(&u)
		objects[fmt.Sprint(u.GetKind(), " ", u.GetName())] = u.Object
	}
}
