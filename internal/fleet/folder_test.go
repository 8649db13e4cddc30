package fleet

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/manifest"
)

// deliver returns the last object as the cluster "a" gets it.
func deliver(t *testing.T, spec keelsonv1.RolloutSpec, text string) (string, error) {
	t.Helper()
	objects, problems := manifest.Parse("test.yaml", []byte(text))
	if err := problems.Err(); err != nil {
		t.Fatal(err)
	}
	plan := NewPlan(&keelsonv1.Rollout{Spec: spec}, []Cluster{{Name: "a"}})
	delivery, problems := plan.Deliver(&Folder{Objects: objects}, plan.Targets[0])
	data, _ := yaml.Marshal(delivery.Objects[len(delivery.Objects)-1].Object)
	return string(data), Explain(problems)
}

func TestAManifestWorkTakesNoPlainSecret(t *testing.T) {
	const secret, sealed, metadata = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n", "'ENC[AES256_GCM,data:x]'", "\nsops: {mac: x}"
	spec := keelsonv1.RolloutSpec{Clusters: keelsonv1.ClusterSource{Placement: &keelsonv1.PlacementReference{}}}
	spec.Template.Variables = map[string]string{"KIND": "Secret"}
	for text, refusal := range map[string]string{
		secret + "type: kubernetes.io/service-account-token":                                                             "",
		secret + "data: {a: " + sealed + "}" + metadata:                                                                  "",
		secret + "data: {a: " + sealed + "}":                                                                             "data.a is not encrypted",
		secret + "data: {a: " + sealed + "}\nstringData: {b: hunter2}" + metadata:                                        "stringData.b is not encrypted",
		secret + "stringData: {pin: 1234}":                                                                               "stringData.pin is not encrypted",
		secret + "stringData: {a: '${hunter2'}":                                                                          "is not closed",
		strings.Replace(secret, "Secret", "${KIND}", 1) + "stringData: {a: hunter2}":                                     "stringData.a is not encrypted",
		strings.Replace(secret, "Secret", "ConfigMap", 1) + "data: {a: b}" + metadata:                                    "only Secrets in encrypted form",
		strings.Replace(secret, "name: s", "name: s, annotations: {"+corev1.LastAppliedConfigAnnotation+": hunter2}", 1): "kubectl has copied",
	} {
		_, err := deliver(t, spec, text)
		if (err == nil) != (refusal == "") || (err != nil && (!strings.Contains(err.Error(), refusal) || strings.Contains(err.Error(), "hunter2"))) {
			t.Errorf("%s\ngot %v, want %q", text, err, refusal)
		}
	}
}

func TestAManifestWorkTakesNoCredential(t *testing.T) {
	const chart = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: c}\nspec: "
	spec := keelsonv1.RolloutSpec{Clusters: keelsonv1.ClusterSource{Placement: &keelsonv1.PlacementReference{}}}
	spec.Template.Variables = map[string]string{"WORD": "hunter2"}
	for text, refusal := range map[string]string{
		chart + "{values: {existingSecret: db, password: '', passwordFile: /a, useToken: true}}": "",
		chart + "{chart: 'https://a.test/c.tgz?version=1'}":                                      "",
		chart + "{values: {db: {password: '${WORD}'}}}":                                          "spec.values.db.password is not encrypted",
		chart + "{set: {auth.token: hunter2}}":                                                   "spec.set.auth.token is not encrypted",
		chart + "{valuesContent: 'env: [{name: API_KEY, value: hunter2}]'}":                      "spec.valuesContent holds API_KEY",
		chart + "{chart: 'https://a.test/c.tgz?private_token=hunter2'}":                          "spec.chart holds a URL with a login or a token",
		chart + "{repo: 'https://bob:hunter2@a.test'}":                                           "authSecret",
	} {
		_, err := deliver(t, spec, text)
		if (err == nil) != (refusal == "") || (err != nil && (!strings.Contains(err.Error(), refusal) || strings.Contains(err.Error(), "hunter2"))) {
			t.Errorf("%s\ngot %v, want %q", text, err, refusal)
		}
	}
}

func TestOverridesReplaceWholeFieldsOfTheSettings(t *testing.T) {
	var spec keelsonv1.RolloutSpec
	if err := yaml.UnmarshalStrict([]byte(`template: {overrides: [
  {settings: {nodeSelector: {first: x}}}, {settings: {nodeSelector: {last: "${CLUSTER_NAME}"}}}, {clusters: [b], settings: {imagePullPolicy: Never}}]}`), &spec); err != nil {
		t.Fatal(err)
	}
	got, err := deliver(t, spec, "apiVersion: keelson.dev/v1alpha1\nkind: ClusterSettings\nmetadata: {name: default}\nspec: {imagePullPolicy: Always, nodeSelector: {own: x}}")
	if want := "spec:\n  imagePullPolicy: Always\n  nodeSelector:\n    last: a\n"; err != nil || !strings.HasSuffix(got, want) {
		t.Errorf("got %v:\n%s", err, got)
	}
}

func TestAnObjectCanKeepItsPlaceholders(t *testing.T) {
	spec := keelsonv1.RolloutSpec{Template: keelsonv1.RolloutTemplate{Variables: map[string]string{"A": "b"}}}
	got, err := deliver(t, spec, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c, labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}}\ndata: {script: 'echo ${A} $$'}")
	if err != nil || !strings.Contains(got, "echo ${A} $$") {
		t.Errorf("got %v:\n%s", err, got)
	}
}
