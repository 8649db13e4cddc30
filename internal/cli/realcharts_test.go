package cli_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

type realChart struct {
	name, namespace, dir string
	set                  []string
}

func realCharts(t *testing.T) []realChart {
	dir := os.Getenv("KEELSON_TEST_CHARTS")
	list, err := os.Open("../../../shared/corpus/charts.tsv")
	if dir == "" || err != nil {
		t.Skip("needs the list of real charts beside the checkout, and KEELSON_TEST_CHARTS naming a folder that holds them")
	}
	defer list.Close()
	reader := csv.NewReader(list)
	reader.Comma = '\t'
	rows, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var charts, last []realChart
	for _, row := range rows[1:] {
		chart := realChart{name: row[0], namespace: row[4], dir: filepath.Join(dir, row[0])}
		if row[5] != "-" {
			chart.set = strings.Split(row[5], ",")
		}
		// No webhook answers on simulated nodes, so nothing can follow one that guards every Service.
		if strings.Contains(row[7], "webhook-on-all-services") {
			last = append(last, chart)
		} else {
			charts = append(charts, chart)
		}
	}
	return append(charts, last...)
}

func helm(t *testing.T, e *keelsontest.Env, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := e.Cluster.Command("helm", args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("helm %v: %v\n%s", args, err, &stderr)
	}
	return string(output)
}

// installed returns a release's objects as Helm tells them, less the keys that a chart makes up, and
// fails the test if one of them does not exist.
func installed(t *testing.T, e *keelsontest.Env, chart realChart) map[object.Ref]any {
	t.Helper()
	objects, problems := manifest.Parse(chart.name, []byte(helm(t, e, "get", "manifest", chart.name, "-n", chart.namespace)))
	if err := problems.Err(); err != nil {
		t.Fatal(err)
	}
	byRef := map[object.Ref]any{}
	for _, o := range objects {
		namespace := o.GetNamespace()
		if namespace == "" {
			namespace = chart.namespace
		}
		e.Object(o.GetAPIVersion(), o.GetKind(), namespace+"/"+o.GetName()).UID()
		o.Unstructured = secret.Mask(o.Unstructured).Object()
		dropKey(o.Object, "caBundle")
		byRef[object.RefOf(o.Unstructured)] = o.Object
	}
	return byRef
}

func dropKey(value any, key string) {
	switch v := value.(type) {
	case map[string]any:
		delete(v, key)
		for _, child := range v {
			dropKey(child, key)
		}
	case []any:
		for _, child := range v {
			dropKey(child, key)
		}
	}
}

func chartCRDs(t *testing.T, e *keelsontest.Env) map[string]string {
	t.Helper()
	list, err := e.Dynamic.Resource(schema.GroupVersionResource{Group: object.CRD.Group, Version: "v1", Resource: "customresourcedefinitions"}).
		List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	specs := map[string]string{}
	for _, crd := range list.Items {
		if crd.GetAnnotations()["keelson.dev/schema-revision"] == "" {
			specs[crd.GetName()] = object.Digest(crd.Object["spec"])
		}
	}
	return specs
}

func TestRealChartsInstallAsUnderHelm(t *testing.T) {
	charts := realCharts(t)
	want := map[string]map[object.Ref]any{}
	var wantCRDs map[string]string
	t.Run("helm", func(t *testing.T) {
		e := keelsontest.On(t, sandboxtest.New(t))
		for _, chart := range charts {
			helm(t, e, "install", chart.name, chart.dir, "-n", chart.namespace, "--create-namespace", "--set", strings.Join(chart.set, ","))
			want[chart.name] = installed(t, e, chart)
		}
		wantCRDs = chartCRDs(t, e)
	})
	repository, registry := sourcetest.NewRepository(t, sourcetest.Options{}), sourcetest.NewRegistry(t, sourcetest.Options{})
	for from, locate := range map[string]func(realChart, *source.Chart) string{
		"folder": func(chart realChart, _ *source.Chart) string { return "chart: " + chart.dir },
		"repository": func(_ realChart, packed *source.Chart) string {
			repository.Add(packed.Archive)
			return fmt.Sprintf("chart: %s, repo: %q, version: %q", packed.Name, repository.URL, packed.Version)
		},
		"registry": func(_ realChart, packed *source.Chart) string {
			registry.PushChart("charts", packed.Archive)
			return fmt.Sprintf("chart: '%s/charts/%s', version: %q, plainHTTP: true", registry.URL, packed.Name, packed.Version)
		},
	} {
		t.Run(from, func(t *testing.T) {
			e := keelsontest.On(t, sandboxtest.New(t))
			for _, chart := range charts {
				packed, err := source.ChartFromPath(chart.dir)
				if err != nil {
					t.Fatal(err)
				}
				e.Write(chart.name+".yaml", chart.helmChart(locate(chart, packed)))
				apply := func() { e.OK("apply", "-f", chart.name+".yaml", "--no-wait", "--timeout", "3m") }
				apply()
				if diff := cmp.Diff(want[chart.name], installed(t, e, chart)); diff != "" {
					t.Errorf("%s differs from what helm installs:\n%s", chart.name, diff)
				}
				// Only the statuses may move, as pods come up.
				for _, write := range e.Writes(apply) {
					if write.Subresource != "status" {
						t.Errorf("the second apply of %s wrote %s %s", chart.name, write.Verb, write.URI)
					}
				}
			}
			if diff := cmp.Diff(wantCRDs, chartCRDs(t, e)); diff != "" {
				t.Errorf("the CRDs differ from what helm installs:\n%s", diff)
			}
			var listed []struct{ Revision, Status string }
			if err := json.Unmarshal([]byte(helm(t, e, "list", "-A", "-o", "json")), &listed); err != nil {
				t.Fatal(err)
			}
			if len(listed) != len(charts) || slices.ContainsFunc(listed, func(r struct{ Revision, Status string }) bool { return r.Revision+r.Status != "1deployed" }) {
				t.Errorf("helm lists %v", listed)
			}
			t.Log(e.OK("status").Stdout)
		})
	}
}

func (c realChart) helmChart(location string) string {
	var set []string
	for _, assignment := range c.set {
		key, value, _ := strings.Cut(assignment, "=")
		set = append(set, fmt.Sprintf("%s: %q", key, value))
	}
	return fmt.Sprintf(`apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: %s, namespace: kube-system}
spec: {%s, targetNamespace: %s, createNamespace: true, set: {%s}}`, c.name, location, c.namespace, strings.Join(set, ", "))
}

func TestRealChartsArePlannedTogetherOnABareCluster(t *testing.T) {
	charts := realCharts(t)
	e := keelsontest.On(t, sandboxtest.New(t))
	for _, chart := range charts {
		e.Write(chart.name+".yaml", chart.helmChart("chart: "+chart.dir))
	}
	var planned plan.Plan
	writes := e.Writes(func() {
		if err := json.Unmarshal([]byte(e.OK("plan", "-f", ".", "-o", "json").Stdout), &planned); err != nil {
			t.Fatal(err)
		}
	})
	if len(writes) > 0 || len(planned.Addons) != len(charts)+1 {
		t.Fatalf("the plan has %d add-ons, and wrote %v", len(planned.Addons), writes)
	}
	for _, each := range planned.Addons[1:] {
		if each.Action != plan.Create || len(each.Objects) < 3 || len(each.Risks) > 0 || each.KnownAfterApply != "" {
			t.Errorf("%s: %s with %d objects, the risks %v and unknown %q", each.Name, each.Action, len(each.Objects), each.Risks, each.KnownAfterApply)
		}
	}
}
