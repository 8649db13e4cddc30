package chaos

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/detour"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

var (
	everyWrite = flag.Bool("all", false, "interrupt at every write, and not at a sample")
	seed       = flag.Uint64("seed", keelsontest.Seed(), "seed of the sample and of the faults")
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

var stream, helmChart, configMap = keelsontest.Stream, keelsontest.HelmChart, keelsontest.ConfigMap

var apply = []string{"apply", "-f", ".", "--prune", "--timeout", "1m"}

// world is a namespace in which Keelson works through a proxy.
type world struct {
	*keelsontest.Env
	proxy *detour.Proxy
	// member, if set, is the same namespace on a further cluster.
	member *world
}

// newWorld has the context "hub" for the first cluster, and "member" for a second.
func newWorld(t *testing.T, clusters ...*sandboxtest.Cluster) *world {
	var worlds []*world
	var kubeconfigs []string
	for i, cluster := range clusters {
		kubeconfigs = append(kubeconfigs, filepath.Join(t.TempDir(), []string{"hub", "member"}[i]))
		proxy, err := detour.Start(cluster.Config, kubeconfigs[i])
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(proxy.Close)
		worlds = append(worlds, &world{Env: keelsontest.On(t, cluster), proxy: proxy})
	}
	w := worlds[0]
	w.Vars = append(w.Vars, "KUBECONFIG="+strings.Join(kubeconfigs, string(filepath.ListSeparator)))
	if len(worlds) > 1 {
		w.member = worlds[1]
		w.member.Namespace = w.Namespace
	}
	return w
}

func (w *world) intercept(interceptor detour.Interceptor) {
	for ; w != nil; w = w.member {
		w.proxy.Intercept(interceptor)
	}
}

// census describes what is in the cluster, so that two runs in different namespaces can be compared.
type census struct {
	// State has a line of text for each object.
	State map[string]string
	uids  map[string]string
}

var counted = []schema.GroupVersionResource{
	{Version: "v1", Resource: "configmaps"}, {Version: "v1", Resource: "secrets"}, {Version: "v1", Resource: "services"},
	{Version: "v1", Resource: "serviceaccounts"}, {Group: "apps", Version: "v1", Resource: "deployments"},
	{Group: "apps", Version: "v1", Resource: "daemonsets"}, {Group: "helm.cattle.io", Version: "v1", Resource: "helmcharts"},
	{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"},
	{Group: "keelson.dev", Version: "v1alpha1", Resource: "addonsets"}, {Group: "kraan.io", Version: "v1alpha1", Resource: "addonslayers"},
}

// census covers the world's namespace and those named, and whatever else is named after the world.
func (w *world) census(namespaces ...string) census {
	c := census{State: map[string]string{}, uids: map[string]string{}}
	for _, resource := range counted {
		list, err := w.Dynamic.Resource(resource).List(w.T.Context(), metav1.ListOptions{})
		if err != nil {
			continue // The kind is not installed.
		}
		for _, o := range list.Items {
			key := fmt.Sprint(o.GetKind(), " ", o.GetNamespace(), "/", o.GetName())
			owners := o.GetOwnerReferences()
			switch labels := o.GetLabels(); {
			case o.GetNamespace() == "keelson-system" && len(owners) > 0 && owners[0].Name == w.Namespace:
				c.State["stored content"] += "+"
			case !strings.Contains(key, w.Namespace) && !slices.Contains(namespaces, o.GetNamespace()):
			case o.GetName() == "kube-root-ca.crt" || (o.GetKind() == "ServiceAccount" && o.GetName() == "default"):
				// The controller manager makes these in its own time.
			case labels["owner"] == "helm":
				// An interruption leaves a failed revision in the history, as it would under Helm.
				if status := labels["status"]; status != "superseded" && status != "failed" {
					c.State["release "+labels["name"]] += status + " "
				}
			default:
				key = strings.ReplaceAll(key, w.Namespace, "NAMESPACE")
				c.State[key], c.uids[key] = strings.ReplaceAll(describe(&o), w.Namespace, "NAMESPACE"), string(o.GetUID())
			}
		}
	}
	if w.member != nil {
		other := w.member.census()
		for key, state := range other.State {
			c.State["member: "+key] = state
		}
		for key, uid := range other.uids {
			c.uids["member: "+key] = uid
		}
	}
	return c
}

func describe(o *unstructured.Unstructured) string {
	value, _, _ := unstructured.NestedString(o.Object, "data", "key")
	return fmt.Sprintf("value=%s release=%s layer=%s deleting=%t",
		value, o.GetAnnotations()["meta.helm.sh/release-name"], o.GetLabels()["kraan/layer"], o.GetDeletionTimestamp() != nil)
}

// survivors names the objects that are still the very ones of an earlier census.
func (c census) survivors(earlier census) []string {
	var names []string
	for _, key := range slices.Sorted(maps.Keys(c.uids)) {
		if c.uids[key] == earlier.uids[key] {
			names = append(names, key)
		}
	}
	return names
}
