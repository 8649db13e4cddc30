package klusterlet_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon/klusterlet/hubtest"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	shared = "../../../../shared"

	addonAPI  = "addon.open-cluster-management.io/v1alpha1"
	valuesKey = "addon.open-cluster-management.io/values"

	application  = "application-manager"
	certPolicy   = "cert-policy-controller"
	configPolicy = "config-policy-controller"
	framework    = "governance-policy-framework"
	search       = "search-collector"

	on, off  = "{enabled: true}", "{enabled: false}"
	custom   = "{enabled: true, proxyPolicy: CustomProxy}"
	detected = "{enabled: true, proxyPolicy: OCPGlobalProxy}"

	hosted = `import.open-cluster-management.io/klusterlet-deploy-mode: Hosted, import.open-cluster-management.io/hosting-cluster-name: host,
  addon.open-cluster-management.io/enable-hosted-mode-addons: "True"`
)

var (
	everyAddon   = []string{application, certPolicy, configPolicy, framework, search}
	values       = annotation(valuesKey)
	readyMessage = keelsontest.Condition("Ready", "message")
)

func annotation(key string) string {
	return "{.metadata.annotations." + strings.ReplaceAll(key, ".", `\.`) + "}"
}

// installHub uses Open Cluster Management's own CRDs, that of the config too, if they are beside the checkout.
func installHub(t *testing.T, e *keelsontest.Env) {
	t.Helper()
	crds, err := hubtest.Definitions(shared + "/crds/ocm")
	must.Succeed(t, err)
	must.Succeed(t, hubtest.Install(t.Context(), e.Cluster.Config, crds...))
}

// A spoke is one managed cluster, which is named after the test's namespace.
type spoke struct {
	*keelsontest.Env
	cluster, config keelsontest.Object
}

func newSpoke(t *testing.T) *spoke {
	e := keelsontest.New(t)
	return &spoke{
		Env: e, cluster: e.Object("cluster.open-cluster-management.io/v1", "ManagedCluster", "NAMESPACE"),
		config: e.Object("agent.open-cluster-management.io/v1", "KlusterletAddonConfig", "NAMESPACE"),
	}
}

func managedCluster(metadata string) string {
	return "---\napiVersion: cluster.open-cluster-management.io/v1\nkind: ManagedCluster\nmetadata: {name: NAMESPACE, " + metadata + "}\nspec: {hubAcceptsClient: true}\n"
}

func config(application, certPolicy, policy, search string, more ...string) string {
	return fmt.Sprintf(`---
apiVersion: agent.open-cluster-management.io/v1
kind: KlusterletAddonConfig
metadata: {name: NAMESPACE, namespace: NAMESPACE}
spec: {applicationManager: %s, certPolicyController: %s, policyController: %s, searchCollector: %s, %s}
`, application, certPolicy, policy, search, strings.Join(more, ", "))
}

func existingAddon(name, metadata string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: ManagedClusterAddOn\nmetadata: {name: %s, %s}\nspec: {installNamespace: elsewhere}\n", addonAPI, name, metadata)
}

func (s *spoke) addon(name string) keelsontest.Object {
	return s.Object(addonAPI, "ManagedClusterAddOn", name)
}

// awaitState waits until the config's current generation is in a state, such as "Ready".
func (s *spoke) awaitState(state string) {
	s.T.Helper()
	s.config.Await(keelsontest.Condition("Ready", "reason")+" "+keelsontest.Condition("Ready", "observedGeneration"), state+" "+s.config.Field("{.metadata.generation}"))
}

// configure applies manifests, and waits until the config is ready.
func (s *spoke) configure(manifests string) {
	s.T.Helper()
	s.Create(manifests)
	s.awaitState("Ready")
}

func (s *spoke) expectAddons(want ...string) {
	s.T.Helper()
	resource := schema.GroupVersionResource{Group: "addon.open-cluster-management.io", Version: "v1alpha1", Resource: "managedclusteraddons"}
	list, err := s.Dynamic.Resource(resource).Namespace(s.Namespace).List(s.T.Context(), metav1.ListOptions{})
	must.Succeed(s.T, err)
	var got []string
	for _, item := range list.Items {
		got = append(got, item.GetName())
	}
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		s.T.Fatalf("the add-ons are %v, want %v", got, want)
	}
}

// awaitSeeding returns once the operator has looked at every ManagedCluster that exists now.
func awaitSeeding(t *testing.T) {
	t.Helper()
	s := newSpoke(t)
	s.Create(managedCluster(`annotations: {agent.open-cluster-management.io/create-with-default-klusterletaddonconfig: "true"}`))
	s.config.Await(keelsontest.Condition("Ready", "status"), "True")
}
