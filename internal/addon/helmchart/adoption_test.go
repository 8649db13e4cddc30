package helmchart_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/utils/ptr"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// Helm's library otherwise names the fields' manager after the test binary.
func init() { kube.ManagedFieldsManager = "helm" }

// installAsK3s has Helm itself install a chart client-side, as klipper-helm did under Helm 3.
func (s *site) installAsK3s(archive []byte, values map[string]any) error {
	return s.installWithHelm(archive, values, map[string]string{helmv1.LabelConfigHash: strings.Repeat("A", 63)})
}

func (s *site) installWithHelm(archive []byte, values map[string]any, labels map[string]string) error {
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig, flags.Namespace, flags.CacheDir = &s.Cluster.Kubeconfig, &s.Namespace, ptr.To(s.t.TempDir())
	configuration := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	s.check(configuration.Init(flags, s.Namespace, "secret"))
	chart, err := loader.LoadArchive(bytes.NewReader(archive))
	s.check(err)
	install := action.NewInstall(configuration)
	install.ReleaseName, install.Namespace, install.Timeout, install.WaitStrategy = "app", s.Namespace, time.Minute, kube.HookOnlyStrategy
	install.ServerSideApply, install.DisableOpenAPIValidation = false, true
	install.Labels = labels
	_, err = install.Run(chart, values)
	return err
}

func adoptionFromK3s(s *site) {
	repository := sourcetest.NewRepository(s.t, sourcetest.Options{})
	files := templates(showValues, deployment, secret("random", "a: {{ randAlpha 20 }}"))
	repository.Add(s.pack("1.0.0", files))
	repository.Add(s.pack("1.1.0", files))
	s.check(s.installAsK3s(s.pack("1.0.0", files), map[string]any{"replicas": int64(2), "big": 1e6, "text": "3"}))
	before := s.shown.Field("{.metadata.resourceVersion}")

	s.Create(strings.Replace(annotated(
		helmChart("app", "chart: demo", "repo: "+repository.URL, "valuesContent: 'replicas: 2'", "set: {big: 1000000, text: '3'}"),
		"helmcharts.cattle.io/managed-by: helm-controller"), "name: app,", "name: app, finalizers: ["+helmv1.Finalizer+"],", 1))
	s.chart.Await(readyMessage, "revision 1 of demo 1.0.0")
	s.awaitEvent("Normal Adopted")
	s.shown.Expect("{.metadata.resourceVersion}", before)
	s.Object("apps/v1", "Deployment", "web").Expect("{.metadata.generation}", "1")

	s.chart.Patch(`{"spec":{"valuesContent":"replicas: 1"}}`)
	s.chart.Await(readyMessage, "revision 2 of demo 1.1.0")
	s.shown.Expect("{.metadata.managedFields[*].manager} {.metadata.managedFields[*].operation}", "helm Update")
}

// helmCommand returns a function that runs helm in the site's namespace, and gives its output.
func (s *site) helmCommand() func(args ...string) string {
	if _, err := exec.LookPath("helm"); err != nil {
		s.t.Skip("needs helm on the PATH")
	}
	return func(args ...string) string {
		output, err := s.Cluster.Command("helm", append(args, "-n", s.Namespace)...).CombinedOutput()
		if err != nil {
			s.t.Fatalf("helm %v: %v\n%s", args, err, output)
		}
		return string(output)
	}
}

func theHelmCommandWorksOnARelease(s *site) {
	helm := s.helmCommand()
	archive := s.pack("1.0.0", templates(showValues))
	for revision := 1; revision <= 2; revision++ {
		s.put(content(archive), fmt.Sprintf("values: {a: %d}", revision))
		s.awaitRevision(revision)
	}
	for command, want := range map[string]string{
		"list -o json":           `"revision":"2"`,
		"history app -o json":    `"status":"superseded"`,
		"get values app -o json": `{"a":2}`,
		"get manifest app":       "kind: ConfigMap",
	} {
		if got := helm(strings.Fields(command)...); !strings.Contains(got, want) {
			s.t.Errorf("helm %s lacks %s:\n%s", command, want, got)
		}
	}
	s.OK("suspend", "app", "-n", s.Namespace)
	s.chart.Await(keelsontest.Condition("Ready", "reason"), "Suspended")
	helm("rollback", "app", "1")
	s.shown.Expect(shownValues, `{"a":1}`)
	s.OK("resume", "app", "-n", s.Namespace)
	s.awaitRevision(4)
	s.shown.Expect(shownValues, `{"a":2}`)
}

func adoptionFromTheHelmCommand(s *site) {
	helm := s.helmCommand()
	s.WriteChart("demo", templates(showValues))
	helm("install", "app", filepath.Join(s.Dir, "charts/demo"), "--set", "a=1,on=true", "--set-string", `b=x\,y`)
	s.Write("app.yaml", helmChart("app", "chart: charts/demo", "set: {a: 1, 'on': 'TRUE', b: 'x,y'}"))
	s.Apply()
	s.ExpectHistory("app", "1 deployed")

	// What a person changes with Helm is changed back.
	helm("upgrade", "app", filepath.Join(s.Dir, "charts/demo"), "--set", "a=2")
	s.awaitRevision(3)
	s.shown.Expect(shownValues, `{"a":1,"b":"x,y","on":true}`)
}

func adoptionKeepsCarriedValues(s *site) {
	repository := sourcetest.NewRepository(s.t, sourcetest.Options{})
	archive := s.pack("1.0.0", templates(showValues))
	s.check(s.installAsK3s(archive, map[string]any{"old": true}))
	s.put("chart: " + repository.Add(archive)) // As k3s ships its own charts.
	s.chart.AwaitContains(warningText, "keeps values from before it was adopted")
	s.ExpectHistory("app", "1 deployed")
	s.shown.Expect(shownValues, `{"old":true}`)

	s.chart.AwaitContains(warningText, "keelson.dev/reset-values=true")
	s.chart.Patch(`{"metadata":{"annotations":{"keelson.dev/reset-values":"true"}}}`)
	s.awaitRevision(2)
	s.shown.Expect(shownValues, `{}`)
}

func carriedValuesFailApply(s *site) {
	archive := s.pack("1.0.0", templates(showValues))
	s.check(s.installAsK3s(archive, map[string]any{"old": true}))
	s.Write("app.yaml", helmChart("app", content(archive), "valuesSecrets: [{name: absent, keys: [a], ignoreUpdates: true}]"))
	if plan := s.Run("plan", "-f", "app.yaml").Stdout; !strings.Contains(plan, s.Expand("supply the values of Secret NAMESPACE/absent")) ||
		strings.Contains(plan, "helm get values") || strings.Contains(plan, "reset-values") {
		s.t.Errorf("the plan does not point to the missing Secret alone:\n%s", plan)
	}
	s.Write("app.yaml", helmChart("app", content(archive)))
	for range 2 {
		if plan := s.Run("plan", "-f", "app.yaml", "--exit-code"); plan.Code != 2 || !strings.Contains(plan.Stdout, "keeps values from before it was adopted") {
			s.t.Errorf("the plan does not tell of the values: %s", plan)
		}
		s.Fails([]string{"apply", "-f", "app.yaml", "--timeout", "1m"}, "helm get values app", "keelson.dev/reset-values")
		s.ExpectHistory("app", "1 deployed")
	}
	s.Write("app.yaml", annotated(helmChart("app", content(archive)), "keelson.dev/reset-values: 'true'"))
	if plan := s.OK("plan", "-f", "app.yaml").Stdout; !strings.Contains(plan, "values: old") || strings.Contains(plan, "apply will fail") {
		s.t.Errorf("the plan does not drop the value:\n%s", plan)
	}
	s.OK("apply", "-f", "app.yaml", "--timeout", "1m")
	s.shown.Expect(shownValues, `{}`)
	s.ExpectNoWrites(func() { s.OK("apply", "-f", "app.yaml", "--timeout", "1m") })
	s.OK("delete", "-f", "app.yaml", "--timeout", "1m")
}

func aForeignActionIsAwaited(s *site) {
	archive := s.pack("1.0.0", templates(showValues, hook("post-install")))
	installed := make(chan error, 1)
	go func() { installed <- s.installAsK3s(archive, map[string]any{"hook": "hold"}) }()
	s.Object("v1", "Pod", "hook").Await("{.status.phase}", "Running")
	s.put(content(archive), "values: {hook: hold}")
	s.chart.AwaitContains(readyMessage, "waits for another Helm client, because the release is pending-install")
	s.release("hook")
	s.check(<-installed)
	s.awaitRevision(1)
}
