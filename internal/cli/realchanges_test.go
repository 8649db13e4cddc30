package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
)

func TestDiffAgreesWithRenderOverRealCommits(t *testing.T) {
	if os.Getenv("KEELSON_TEST_REPOS") == "" {
		t.Skip("KEELSON_TEST_REPOS names no folder of public repositories")
	}
	for _, c := range []struct{ folder, name, entry string }{
		{"home-ops", "onedr0p/home-ops", "kubernetes/flux/cluster"},
		{"k8s-gitops", "xunholy/k8s-gitops", "kubernetes/clusters/cluster-00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := keelsontest.Offline(t)
			e.Vars = append(e.Vars, "HOME="+t.TempDir())
			e.Git("clone", "--shared", filepath.Join(os.Getenv("KEELSON_TEST_REPOS"), c.folder), ".")
			e.Git("remote", "set-url", "origin", "https://github.com/"+c.name)
			commits, compared := strings.Fields(e.Git("rev-list", "--first-parent", "--reverse", "--max-count", "21", "HEAD")), 0
			var before map[object.Ref]*unstructured.Unstructured
			for i, commit := range commits {
				e.Git("checkout", "--detach", commit)
				after := renderedBy(e, c.entry)
				if i > 0 {
					diff, result := diffOf(e, "-f", c.entry, "--no-charts", "--base", commits[i-1])
					want := actionsBetween(before, after)
					if difference := cmp.Diff(want, actionsIn(diff.Plan)); difference != "" || result.Code != 0 {
						t.Errorf("commit %s, exit %d (-render +diff):\n%s", commit, result.Code, difference)
					}
					compared += len(want)
				}
				before = after
			}
			if t.Logf("%d commits change %d objects", len(commits)-1, compared); compared == 0 {
				t.Error("no commit changes anything")
			}
		})
	}
}

func renderedBy(e *keelsontest.Env, entry string) map[object.Ref]*unstructured.Unstructured {
	var list struct{ Items []*unstructured.Unstructured }
	if err := json.Unmarshal([]byte(e.OK("render", "-f", entry, "--no-charts", "--show-secrets", "-o", "json").Stdout), &list); err != nil {
		e.T.Fatal(err)
	}
	objects := map[object.Ref]*unstructured.Unstructured{}
	for _, u := range list.Items {
		objects[object.RefOf(u)] = u
	}
	return objects
}

func actionsBetween(before, after map[object.Ref]*unstructured.Unstructured) map[object.Ref]plan.Action {
	actions := map[object.Ref]plan.Action{}
	for ref := range before {
		actions[ref] = plan.Delete
	}
	for ref, u := range after {
		switch {
		case before[ref] == nil:
			actions[ref] = plan.Create
		case reflect.DeepEqual(before[ref], u):
			delete(actions, ref)
		default:
			actions[ref] = plan.Update
		}
	}
	return actions
}

func actionsIn(p *plan.Plan) map[object.Ref]plan.Action {
	actions := map[object.Ref]plan.Action{}
	for _, planned := range p.Addons {
		for _, change := range planned.Objects {
			if change.Action != plan.Move {
				actions[change.Ref] = change.Action
			} else if len(change.Fields) > 0 {
				actions[change.Ref] = plan.Update
			}
		}
	}
	return actions
}

func TestRehearsingRealCharts(t *testing.T) {
	charts := realCharts(t)
	folder := func(t *testing.T) *keelsontest.Env {
		e := keelsontest.Offline(t)
		for _, chart := range charts {
			set := map[string]string{}
			for _, pair := range chart.set {
				key, value, _ := strings.Cut(pair, "=")
				set[key] = value
			}
			values, _ := json.Marshal(set)
			e.Write("addons/"+chart.name+".yaml", fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: %s, namespace: kube-system}\n"+
				"spec:\n  chart: %q\n  targetNamespace: %s\n  createNamespace: true\n  set: %s\n  valuesContent: '{}'\n", chart.name, chart.dir, chart.namespace, values))
		}
		e.Write("addons/monitor.yaml", "apiVersion: monitoring.coreos.com/v1\nkind: PodMonitor\nmetadata: {name: all, namespace: monitoring}\nspec: {selector: {}}")
		e.Commit()
		return e
	}
	values := func(chart, text string) func(*keelsontest.Env) {
		return func(e *keelsontest.Env) { e.Edit("addons/"+chart+".yaml", "'{}'", "'"+text+"'") }
	}
	for name, c := range map[string]struct {
		change func(*keelsontest.Env)
		says   []string
	}{
		"a sound change":        {values("podinfo", "{replicaCount: 3}"), nil},
		"an immutable selector": {values("kube-state-metrics", "{nameOverride: other, fullnameOverride: kube-state-metrics}"), []string{"x HelmChart kube-system/kube-state-metrics: ", "immutable"}},
		"a refused object":      {values("traefik", "{resources: {requests: {cpu: 2}, limits: {cpu: 1}}}"), []string{"x HelmChart kube-system/traefik: ", "must be less than or equal to cpu limit"}},
		"a missing class":       {values("ingress-nginx", "{controller: {priorityClassName: gold}}"), []string{"x HelmChart kube-system/ingress-nginx: ", "no PriorityClass with name gold"}},
		"a missing CRD": {values("keda", "{extraObjects: [{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: ca}}]}"),
			[]string{"x HelmChart kube-system/keda: ", "Issuer"}},
		"a missing namespace": {func(e *keelsontest.Env) {
			e.Write("addons/new.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: dashboards, namespace: monitorign}")
		}, []string{"ConfigMap monitorign/dashboards: ", "Namespace monitorign"}},
		"CRDs that have objects": {func(e *keelsontest.Env) { e.Remove("addons/prometheus-operator-crds.yaml") },
			[]string{"x HelmChart kube-system/prometheus-operator-crds: ", "would also delete PodMonitor monitoring/all"}},
	} {
		t.Run(name, func(t *testing.T) {
			e := folder(t)
			c.change(e)
			expectHas(t, e.Run("diff", "-f", "addons", "--rehearse"), min(len(c.says), 1), append(c.says, "rehearsal on Kubernetes", "!incomplete", "!The base has")...)
		})
	}
}
