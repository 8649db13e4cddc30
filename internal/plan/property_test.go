package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
)

// world is a folder in the making. Each object has a home, which is a chart or "" for the folder itself.
type world struct {
	charts  map[string]int // the value that each chart is given
	objects map[string]thing
}

type thing struct {
	home    string
	variant int
}

func (t thing) manifest(name string) string {
	value := fmt.Sprint(t.variant)
	if t.home != "" && t.variant%2 == 0 {
		value = "{{ .Values.number }}"
	}
	switch name[0] {
	case 'd':
		return strings.NewReplacer("app:1", "app:v"+value, "replicas: 1", "replicas: 0").Replace(deployment(name, ""))
	case 's':
		return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: NAMESPACE}\nstringData: {key%d: v%s}", name, t.variant%3, value)
	}
	return configMap(name, "v"+value)
}

func (w *world) edit(e *keelsontest.Env, random *rand.Rand) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	name, chart := pick("c1", "c2", "c3", "d1", "d2", "s1", "s2"), pick("red", "green", "blue")
	home := pick(append(slices.Sorted(maps.Keys(w.charts)), "")...)
	old, exists := w.objects[name]
	switch choice := random.IntN(8); {
	case choice < 2:
		w.charts[chart] = random.IntN(3)
	case choice == 2:
		delete(w.charts, chart)
		for name, t := range w.objects {
			if t.home == chart && name < "d" {
				delete(w.objects, name)
			} else if t.home == chart {
				w.objects[name] = thing{"", t.variant}
			}
		}
	case !exists, choice == 3:
		w.objects[name] = thing{home, old.variant}
	case choice == 4:
		delete(w.objects, name)
	case choice == 5 && name[0] == 'c':
		if live := e.Object("v1", "ConfigMap", name); live.Get() != nil {
			live.Delete()
		}
	default:
		w.objects[name] = thing{old.home, random.IntN(6)}
	}
}

func (w *world) write(e *keelsontest.Env) {
	homes := map[string][]string{"": {configMap("anchor", "x")}}
	for _, name := range slices.Sorted(maps.Keys(w.objects)) {
		homes[w.objects[name].home] = append(homes[w.objects[name].home], w.objects[name].manifest(name))
	}
	for chart, number := range w.charts {
		e.ChartOf(chart, homes[chart]...)
		homes[""] = append(homes[""], helmChart(chart, "", fmt.Sprintf("set: {number: %d}", number)))
	}
	e.Write("all.yaml", stream(homes[""]...))
}

// contents describes each object of the test by all that is not status or bookkeeping of the server.
func contents(e *keelsontest.Env) map[string]string {
	found := map[string]string{}
	client := dynamic.NewForConfigOrDie(e.Cluster.Config)
	for _, resource := range []string{"configmaps.v1.", "secrets.v1.", "deployments.v1.apps", "helmcharts.v1.helm.cattle.io"} {
		kind, _ := schema.ParseResourceArg(resource)
		list, err := client.Resource(*kind).Namespace(e.Namespace).List(e.T.Context(), metav1.ListOptions{LabelSelector: "owner!=helm"})
		if err != nil {
			continue // HelmCharts are not served until the first is applied.
		}
		for _, u := range list.Items {
			annotations := u.GetAnnotations()
			delete(annotations, "deployment.kubernetes.io/revision")
			found[u.GetKind()+" "+u.GetName()] = object.Digest(u.GetUID(), u.GetLabels(), annotations, u.Object["spec"], u.Object["data"])
		}
	}
	delete(found, "ConfigMap kube-root-ca.crt")
	return found
}

func TestApplyChangesExactlyWhatThePlanNamed(t *testing.T) {
	const seed, rounds, editsPerRound = 20261225, 12, 5
	e, random := keelsontest.New(t), rand.New(rand.NewPCG(seed, seed))
	w := &world{charts: map[string]int{"red": 0, "green": 0}, objects: map[string]thing{"c1": {"red", 0}, "d1": {"red", 2}, "s1": {"green", 1}}}
	seen := map[plan.Action]bool{}
	for round := range rounds {
		for range editsPerRound {
			w.edit(e, random)
		}
		w.write(e)
		var named, changed []string
		for _, planned := range planOf(e, "--prune").Addons {
			for _, change := range planned.Objects {
				named, seen[change.Action] = append(named, change.Kind+" "+change.Name), true
			}
		}
		before := contents(e)
		e.Apply("--prune")
		after := contents(e)
		for _, all := range []map[string]string{before, after} {
			for name := range all {
				if before[name] != after[name] && !slices.Contains(changed, name) {
					changed = append(changed, name)
				}
			}
		}
		slices.Sort(named)
		slices.Sort(changed)
		if !slices.Equal(named, changed) {
			t.Fatalf("round %d, of %+v:\nthe plan named %v\napply changed  %v", round, w, named, changed)
		}
		if again := planOf(e, "--prune"); again.Changes() {
			t.Fatalf("round %d: the plan is not empty after the apply:\n%s", round, textOf(e, "--prune"))
		}
	}
	for _, action := range []plan.Action{plan.Create, plan.Update, plan.Move, plan.Delete} {
		if !seen[action] {
			t.Errorf("no round had an object to %s", action)
		}
	}
}
