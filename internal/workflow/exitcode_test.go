package workflow_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// aloneAndBesideAnOperator runs a test twice, and removes its set each time.
func aloneAndBesideAnOperator(t *testing.T, newEnv func(testing.TB) *keelsontest.Env, test func(*testing.T, *keelsontest.Env)) {
	for name, withOperator := range map[string]bool{"alone": false, "beside an operator": true} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			if withOperator {
				e.Operator()
			}
			test(t, e)
			e.OK("delete", "AddonSet/"+e.Namespace, "--timeout", "1m", "--allow-data-loss")
		})
	}
}

func ownCluster(t testing.TB) *keelsontest.Env { return keelsontest.On(t, sandboxtest.New(t)) }

func expectExit(e *keelsontest.Env, result keelsontest.Result, code int, parts ...string) {
	e.T.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(e.Expand(part), "NOT "); strings.Contains(result.Stdout+result.Stderr, absent) == negated {
			e.T.Errorf("want %q: %s", part, result)
		}
	}
	if result.Code != code {
		e.T.Fatalf("want exit code %d: %s", code, result)
	}
}

// expectUnapplied checks that plan and apply both say that the cluster stays unlike the folder, and give the way out.
func expectUnapplied(e *keelsontest.Env, wayOut string, flags ...string) {
	e.T.Helper()
	for range 2 { // The second time, the manifests are stored.
		expectExit(e, e.Run(append([]string{"plan", "-f", ".", "--exit-code"}, flags...)...), 2, "apply will fail", wayOut)
		expectExit(e, e.Run(append([]string{"apply", "-f", ".", "--timeout", "1m"}, flags...)...), 1, wayOut, "NOT timed out")
	}
}

func expectAsTheFolderSays(e *keelsontest.Env, flags ...string) {
	e.T.Helper()
	e.Apply(flags...)
	expectExit(e, e.Run(append([]string{"plan", "-f", ".", "--exit-code"}, flags...)...), 0, "NOT apply will fail")
	expectSetReady(e, true)
}

func expectSetReady(e *keelsontest.Env, want bool) {
	e.T.Helper()
	result := e.OK("status", "AddonSet/"+e.Namespace, "-o", "json")
	var status struct{ Addons []struct{ Ready bool } }
	must.Succeed(e.T, json.Unmarshal([]byte(result.Stdout), &status))
	if len(status.Addons) == 0 || status.Addons[0].Ready != want {
		e.T.Errorf("want ready to be %t: %s", want, result)
	}
}

func TestAnUnmanagedChartWithAChangeWaitingFailsApply(t *testing.T) {
	aloneAndBesideAnOperator(t, keelsontest.New, func(_ *testing.T, e *keelsontest.Env) {
		const annotation, wayOut = "helmcharts.helm.cattle.io/unmanaged", "remove the annotation helmcharts.helm.cattle.io/unmanaged"
		write := func(value, annotations string) {
			e.Write("app.yaml", "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: app, namespace: NAMESPACE, annotations: {"+annotations+"}}\n"+
				"spec: {chart: charts/app, values: {v: "+value+"}}")
		}
		chart := e.Object("helm.cattle.io/v1", "HelmChart", "app")
		e.ChartOf("app", keelsontest.ConfigMap("app", "{{ .Values.v }}"))
		write("one", "")
		e.Apply()

		chart.Patch(`{"metadata": {"annotations": {"` + annotation + `": "true"}}}`)
		expectAsTheFolderSays(e)
		write("two", "")
		expectExit(e, e.Run("plan", "-f", "."), 0, "NOT data.key")
		expectUnapplied(e, wayOut)
		expectSetReady(e, false)
		configMap(e, "app").Expect("{.data.key}", "one")
		chart.Patch(`{"metadata": {"annotations": {"` + annotation + `": null}}}`)
		expectAsTheFolderSays(e)

		write("two", annotation+": 'true'")
		expectAsTheFolderSays(e)
		configMap(e, "app").Patch(`{"data": {"key": "edited"}}`)
		expectUnapplied(e, wayOut)
		configMap(e, "app").Patch(`{"data": {"key": "two"}}`)
		e.ChartOf("app", keelsontest.ConfigMap("app", "new-{{ .Values.v }}"))
		expectUnapplied(e, wayOut)
		expectExit(e, e.Run("apply", "-f", ".", "--no-wait", "--timeout", "1m"), 1, wayOut)
		e.ExpectHistory("app", "1 superseded, 2 deployed")

		write("two", "")
		expectExit(e, e.Run("plan", "-f", "."), 0, "data.key: two -> new-two", "NOT apply will fail")
		expectAsTheFolderSays(e)
		configMap(e, "app").Expect("{.data.key}", "new-two")
	})
}

func TestAnAddonThatOnlyItsLiveObjectSwitchesOffFailsApply(t *testing.T) {
	e := keelsontest.New(t)
	write := func(spec string) {
		e.Write("all.yaml", "apiVersion: operator.openshift.io/v1\nkind: KubeControllerManager\nmetadata: {name: cluster}\nspec: {"+spec+"}")
	}
	write("managementState: Removed")
	expectAsTheFolderSays(e)
	e.Object("operator.openshift.io/v1", "KubeControllerManager", "cluster").Patch(`{"spec": {"managementState": "Unmanaged"}}`)
	write("logLevel: Debug")
	expectUnapplied(e, "make the same change in its manifest")
	write("logLevel: Debug, managementState: Unmanaged")
	expectAsTheFolderSays(e)
	e.OK("delete", "-f", ".", "--timeout", "1m")
}

func TestASuspendedAddonThatDiffersFailsApply(t *testing.T) {
	e := keelsontest.New(t)
	e.ChartOf("app", keelsontest.ConfigMap("app", "{{ .Values.v }}"))
	e.Write("all.yaml", keelsontest.Stream(keelsontest.HelmChart("app", "", "values: {v: one}"), keelsontest.ConfigMap("plain", "one")))
	e.Apply()
	for name, target := range map[string]string{"app": "HelmChart/NAMESPACE/app", "plain": "AddonSet/" + e.Namespace} {
		e.OK("suspend", target)
		expectAsTheFolderSays(e)
		configMap(e, name).Patch(`{"data": {"key": "edited"}}`)
		expectUnapplied(e, "keelson resume")
		e.OK("resume", target)
		expectAsTheFolderSays(e)
	}
	e.OK("suspend", "HelmChart/NAMESPACE/app")
	e.ChartOf("app", keelsontest.ConfigMap("app", "two"))
	expectUnapplied(e, "keelson resume app")
	e.OK("resume", "HelmChart/NAMESPACE/app")
	e.OK("delete", "-f", ".", "--timeout", "1m")
}

// gitFolder is a source, and a Kustomization of its folder k.
func gitFolder(source string) string {
	return keelsontest.Stream(
		"apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: git, namespace: NAMESPACE}\nspec: {interval: 1h, "+source+"}",
		"apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: k, namespace: NAMESPACE}\n"+
			"spec: {interval: 1h, prune: true, path: ./k, sourceRef: {kind: GitRepository, name: git}}")
}

func TestAnObjectThatIsExemptedByHandAndDiffersFailsApply(t *testing.T) {
	aloneAndBesideAnOperator(t, keelsontest.New, func(_ *testing.T, e *keelsontest.Env) {
		const mark, source = "kustomize.toolkit.fluxcd.io/reconcile", "--source=git=.work"
		e.Write("all.yaml", gitFolder("url: 'http://127.0.0.1:1/none'"))
		e.Write(".work/k/c.yaml", keelsontest.ConfigMap("c", "one"))
		e.Apply(source)
		configMap(e, "c").Patch(`{"metadata": {"annotations": {"` + mark + `": "disabled"}}}`)
		expectAsTheFolderSays(e, source)

		configMap(e, "c").Patch(`{"data": {"key": "edited"}}`)
		expectUnapplied(e, mark, source)
		e.Write(".work/k/c.yaml", keelsontest.ConfigMap("c", "two"))
		expectUnapplied(e, mark, source)
		expectSetReady(e, false)
		e.Object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "k").Await(keelsontest.Condition("Ready", "status"), "True")

		configMap(e, "c").Patch(`{"metadata": {"annotations": {"` + mark + `": null}}}`)
		expectAsTheFolderSays(e, source)
		configMap(e, "c").Expect("{.data.key}", "two")
	})
}

func TestASuspendedSourceWithAnotherRefFailsApply(t *testing.T) {
	e := keelsontest.New(t)
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("repo")
	for _, branch := range []string{"master", "next"} {
		repo.Commit(branch, map[string]string{"k/c.yaml": e.Expand(keelsontest.ConfigMap("c", branch))})
	}
	write := func(spec string) { e.Write("all.yaml", gitFolder("url: "+repo.URL+", "+spec)) }
	write("ref: {branch: master}")
	e.Apply()
	write("ref: {branch: master}, suspend: true")
	e.Apply()
	write("ref: {branch: next}, suspend: true")
	e.Fails([]string{"apply", "-f", ".", "--timeout", "1m"}, "is suspended at master@", "suspend: false")
	write("ref: {branch: next}")
	e.Apply()
	configMap(e, "c").Expect("{.data.key}", "next")
	e.OK("delete", "-f", ".", "--timeout", "1m")
}

func TestObjectsWithoutACRDFailApplyUntilTheirKindIsAccepted(t *testing.T) {
	aloneAndBesideAnOperator(t, ownCluster, func(_ *testing.T, e *keelsontest.Env) {
		const source, alerts, policies = "--source=git=.work", "Alert.notification.toolkit.fluxcd.io", "ImagePolicy.image.toolkit.fluxcd.io"
		e.Write("all.yaml", gitFolder("url: 'http://127.0.0.1:1/none'"))
		e.Write(".work/k/all.yaml", keelsontest.Stream(keelsontest.ConfigMap("c", "one"),
			"apiVersion: notification.toolkit.fluxcd.io/v1beta3\nkind: Alert\nmetadata: {name: alert, namespace: NAMESPACE}"))
		expectUnapplied(e, "--leave-out "+alerts, source)
		expectExit(e, e.Run("apply", "-f", ".", source, "--no-wait", "--timeout", "1m"), 1, "--leave-out "+alerts)
		expectSetReady(e, false)
		configMap(e, "c").Expect("{.data.key}", "one")
		e.Fails([]string{"apply", "-f", ".", source, "--leave-out", "Deployment"}, "only these kinds can be left out: ")

		expectExit(e, e.Run("plan", "-f", ".", source, "--leave-out", "alert"), 0, "may leave out objects of the kind "+alerts, "NOT apply will fail")
		e.Apply(source, "--leave-out", "alert")
		expectAsTheFolderSays(e, source)
		expectExit(e, e.Run("plan", "-f", ".", source), 0, "Alert NAMESPACE/alert is left out")
		expectUnapplied(e, "--leave-out "+alerts, source, "--leave-out", "Alert-")
		e.Apply(source, "--leave-out", alerts)

		const policy = "apiVersion: image.toolkit.fluxcd.io/v1\nkind: ImagePolicy\nmetadata: {name: apps, namespace: NAMESPACE"
		e.Write("set.yaml", policy+", annotations: {keelson.dev/leave-out: ImagePolicy}}")
		expectAsTheFolderSays(e, source)
		e.Write("set.yaml", policy+"}")
		expectUnapplied(e, "--leave-out "+policies, source)
		e.Create(strings.NewReplacer("NAMESPACE.example.com", "image.toolkit.fluxcd.io", "Widget", "ImagePolicy", "widget", "imagepolicy").Replace(keelsontest.WidgetCRD))
		e.Create(strings.Replace(policy, "apps", "probe", 1) + "}") // It waits for the kind.
		expectAsTheFolderSays(e, source)
		e.Object("image.toolkit.fluxcd.io/v1", "ImagePolicy", "apps").Expect("{.metadata.name}", "apps")
	})
}

func TestAnEditOfAnEncryptedSecretIsShownWithoutTheKeyAndRepairedWithIt(t *testing.T) {
	aloneAndBesideAnOperator(t, ownCluster, func(t *testing.T, e *keelsontest.Env) {
		key, secret := sopstest.NewKey(t), e.Object("v1", "Secret", "login")
		withoutKey := *e
		e.Vars = append(e.Vars[:len(e.Vars):len(e.Vars)], "SOPS_AGE_KEY="+key.Identity)
		const manifest = "apiVersion: v1\nkind: Secret\nmetadata: {name: login, namespace: NAMESPACE}\nstringData: {password: hunter2, user: root}"
		e.Write("secret.yaml", key.Object(e.Expand(manifest)))
		e.Apply()
		for _, edit := range []string{`{"stringData": {"password": "hunter3"}}`, `{"data": {"password": null}}`} {
			expectExit(e, withoutKey.OK("status", "AddonSet/"+e.Namespace), 0, "NOT drifted")
			secret.Patch(edit)
			expectExit(e, withoutKey.OK("status", "AddonSet/"+e.Namespace), 0, "Secret NAMESPACE/login has drifted", "NOT hunter", "NOT aHVudGVy")
			expectExit(e, e.Run("plan", "-f", ".", "--exit-code"), 2, "data.password: ***", "NOT hunter", "NOT aHVudGVy")
			expectAsTheFolderSays(e)
			secret.Expect("{.data.password}", "aHVudGVyMg==")
		}
		e.ExpectNoWrites(func() { e.Apply() })

		// Whoever knows all of the manifest but the data key cannot work out what is stored beside the Secret.
		set := e.Object("keelson.dev/v1alpha1", "AddonSet", e.Namespace)
		revision := set.Field("{.spec.revision}")
		e.Write("secret.yaml", key.Object(e.Expand(manifest)))
		e.Apply()
		if set.Field("{.spec.revision}") == revision {
			t.Error("the set's revision follows from the decrypted text alone")
		}

		secret.PatchAs("rotator", `{"stringData": {"password": "hunter4"}}`)
		expectExit(e, e.Apply(), 0, "rotator", "NOT hunter")
	})
}

func TestApplyCallsNoOldRevisionReady(t *testing.T) {
	aloneAndBesideAnOperator(t, keelsontest.New, func(_ *testing.T, e *keelsontest.Env) {
		e.Write("all.yaml", keelsontest.Stream(gitFolder("url: 'http://127.0.0.1:1/none'"), keelsontest.HelmChart("top", "")))
		e.Write(".work/k/app.yaml", "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: app, namespace: NAMESPACE}\n"+
			"spec: {interval: 1h, chart: {spec: {chart: ./app, sourceRef: {kind: GitRepository, name: git}}}}")
		e.Write(".work/app/templates/c.yaml", keelsontest.ConfigMap("app", "{{ .Chart.Version }}"))
		for previous, version := range []string{"1", "2", "3"} {
			e.ChartOf("top", keelsontest.ConfigMap("top", "v"+version))
			e.Write(".work/app/Chart.yaml", "apiVersion: v2\nname: app\nversion: "+version+".0.0\n")
			expectExit(e, e.Apply("--source=git=.work"), 0, "revision "+version+" of top", "revision "+version+" of app", fmt.Sprint("NOT revision ", previous, " of"))
		}
	})
}

func TestNoWaitEndsOnceTheRestIsApplied(t *testing.T) {
	e := keelsontest.New(t)
	e.Write("all.yaml", keelsontest.Stream(keelsontest.Deployment("web", "crash-loop"),
		"{apiVersion: v1, kind: Service, metadata: {name: refused}, spec: {ports: [{port: 80}], clusterIP: nonsense}}"))
	expectExit(e, e.Run("apply", "-f", ".", "--no-wait", "--timeout", "20s"), 1, "nothing more can happen", "NOT timed out")
}
