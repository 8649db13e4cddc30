package klusterlet

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	agentv1 "github.com/keelson-dev/keelson/api/agent/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestMergeValues(t *testing.T) {
	const recordOfA = `{"format":1,"global":{"nodeSelector":["a"]}}`
	a := agentv1.GlobalValues{NodeSelector: map[string]string{"a": "1"}}
	for name, c := range map[string]struct {
		values, record        string
		computed              agentv1.GlobalValues
		want, wantRecord, err string
	}{
		"absent":                {computed: a, want: `{"global":{"nodeSelector":{"a":"1"}}}`, wantRecord: recordOfA},
		"Keelson wins a key":    {values: `{"global":{"nodeSelector":{"a":"0","b":"2"}}}`, computed: a, want: `{"global":{"nodeSelector":{"a":"1","b":"2"}}}`, wantRecord: recordOfA},
		"equal keeps spelling":  {values: `{ "x": 1.50, "global": {"nodeSelector": {"a": "1"}} }`, computed: a, want: `{ "x": 1.50, "global": {"nodeSelector": {"a": "1"}} }`, wantRecord: recordOfA},
		"only own keys":         {values: `{"global":{"nodeSelector":{"a":"1"}}}`, record: recordOfA},
		"the user's keys stay":  {values: `{"global":{"nodeSelector":{"a":"1"},"x":{}}}`, record: recordOfA, want: `{"global":{"x":{}}}`},
		"already removed":       {record: recordOfA},
		"a stale key goes":      {values: `{"global":{"nodeSelector":{"old":"1"}}}`, record: `{"format":1,"global":{"nodeSelector":["old"]}}`, computed: a, want: `{"global":{"nodeSelector":{"a":"1"}}}`, wantRecord: recordOfA},
		"nothing to do with it": {values: `not JSON`, want: `not JSON`},
		"invalid":               {values: `{} {}`, computed: a, err: "not a JSON object"},
		"null":                  {values: `null`, computed: a, err: "not a JSON object"},
		"global is no map":      {values: `{"global":[]}`, computed: a, err: "global.nodeSelector must be a map"},
		"from a later Keelson":  {record: `{"format":2}`, computed: a, err: "has format 2"},
	} {
		t.Run(name, func(t *testing.T) {
			annotations := map[string]string{annotationValues: c.values, annotationOwnKeys: c.record}
			for range 2 { // The second time changes nothing.
				merged, err := mergeValues(annotations, c.computed)
				if err != nil || c.err != "" {
					if err == nil || c.err == "" || !strings.Contains(err.Error(), c.err) {
						t.Fatalf("got the error %v, want %q", err, c.err)
					}
					return
				}
				if merged != nil {
					annotations = merged
				}
				if annotations[annotationValues] != c.want || annotations[annotationOwnKeys] != c.wantRecord {
					t.Fatalf("got %v, want %s and %s", annotations, c.want, c.wantRecord)
				}
			}
		})
	}
}

func secretOf(t *testing.T, data map[string][]byte) *object.Object {
	t.Helper()
	o, err := object.FromTyped(&corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Data: data})
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestDetect(t *testing.T) {
	const (
		found, none, failed = "OCPGlobalProxyDetected", "OCPGlobalProxyNotDetected", "OCPGlobalProxyNotDetectedFail"

		proxy   = "proxy: {httpProxy: 'http://p'}\n"
		bare    = ".cluster.local,.svc,127.0.0.1,api-int..,localhost"
		inCloud = ".cluster.local,.svc,127.0.0.1,169.254.169.254,api-int..,localhost"
	)
	for name, c := range map[string]struct{ text, reason, noProxy, message string }{
		"no proxy":    {text: "proxy: {httpProxy: ''}", reason: none},
		"only a list": {text: "proxy: {noProxy: z}", reason: found, noProxy: bare + ",z"},
		"everything":  {text: "proxy: {noProxy: '*'}", reason: found, noProxy: "*"},
		"networks": {text: `{baseDomain: example.com, metadata: {name: c1}, proxy: {httpsProxy: 'http://p', noProxy: 'z.example,.corp'},
  networking: {clusterNetwork: [{cidr: 10.128.0.0/14, hostPrefix: 23}], machineNetwork: [{cidr: 10.0.0.0/16}, {}], serviceNetwork: [172.30.0.0/16]}}`,
			reason: found, noProxy: ".cluster.local,.svc,10.0.0.0/16,10.128.0.0/14,127.0.0.1,172.30.0.0/16,api-int.c1.example.com,localhost,z.example,.corp"},
		"no platform":        {text: proxy, reason: found, noProxy: bare},
		"bare metal":         {text: proxy + "platform: {baremetal: {apiVIP: 10.0.0.1}}", reason: found, noProxy: bare},
		"aws without region": {text: proxy + "platform: {aws: {}}", reason: found, noProxy: bare},
		"aws":                {text: proxy + "platform: {aws: {region: a}}", reason: found, noProxy: inCloud},
		"azure":              {text: proxy + "platform: {azure: {region: a}}", reason: found, noProxy: inCloud},
		"gcp":                {text: proxy + "platform: {gcp: {region: a}}", reason: found, noProxy: inCloud},
		"openstack":          {text: proxy + "platform: {openstack: {externalNetwork: a}}", reason: found, noProxy: inCloud},
		"bad YAML":           {text: "a: b\npullSecret: [hunter2\n", reason: failed, message: "is not valid yaml: line "},
		"unknown anchor":     {text: "pullSecret: *hunter2", reason: failed, message: "is not valid yaml"},
		"no map":             {text: "hunter2", reason: failed, message: "is not a map"},
		"wrong type":         {text: "proxy: {httpProxy: [hunter2]}", reason: failed, message: "proxy.httpProxy has the wrong type"},
		"network is no map":  {text: proxy + "networking: {clusterNetwork: [hunter2]}", reason: failed, message: "networking.clusterNetwork"},
	} {
		got := detect(secretOf(t, map[string][]byte{installConfigKey: []byte(c.text)}))
		if got.reason != c.reason || got.proxy.NoProxy != c.noProxy || !strings.Contains(got.message, c.message) || strings.Contains(got.message, "hunter2") {
			t.Errorf("%s: got %+v, want %+v", name, got, c)
		}
	}
	for _, data := range []map[string][]byte{nil, {"other": []byte("x")}} {
		if got := detect(secretOf(t, data)); got.reason != failed || !strings.Contains(got.message, "has no key install-config.yaml") {
			t.Errorf("with the data %v: got %+v", data, got)
		}
	}
}

// unreadable is an Env in which only the add-on's own object can be read.
type unreadable struct {
	addon.Env
	stored *object.Object
}

var errUnreadable = errors.New("unreadable")

func (e unreadable) Stored(context.Context) (*object.Object, error) { return e.stored, nil }
func (unreadable) Observing() bool                                  { return false }
func (unreadable) Get(context.Context, object.Ref) (*object.Object, error) {
	return nil, errUnreadable
}

func (unreadable) Previous() any { return nil }

func (e unreadable) Find(ctx context.Context, _ cluster.Query, ref object.Ref) (*object.Object, error) {
	return e.Get(ctx, ref)
}

func (e unreadable) Peek(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return e.Get(ctx, ref)
}

func TestAFailedReadChangesNothing(t *testing.T) {
	stored := object.FromUnstructured(&unstructured.Unstructured{Object: tree{"status": tree{"ocpGlobalProxy": tree{"httpProxy": "http://p"}}}})
	b := &build{ctx: t.Context(), env: unreadable{stored: stored}, cluster: managedCluster{&metav1.ObjectMeta{}}, unit: &addon.Unit{Content: &addon.ObjectSet{}}}
	if err := b.detectProxy(); !errors.Is(err, errUnreadable) || b.detected.HTTPProxy != "http://p" {
		t.Errorf("got %v and %+v, want the error and the stored proxy", err, b.detected)
	}
	if report, _ := (Frontend{}).Report(stored, b.unit, addon.Outcome{}); report.Status.(agentv1.KlusterletAddonConfigStatus).OCPGlobalProxy != b.detected {
		t.Errorf("the status is %+v, want the stored proxy", report.Status)
	}
	if err := b.visit(agentv1.SearchAddonName); !errors.Is(err, errUnreadable) || len(b.patches)+len(b.unit.Objects().Prune.Delete) > 0 {
		t.Errorf("got %v, want the error and no change", err)
	}
}

func TestOnlyTheHubHasANodeSelector(t *testing.T) {
	for _, c := range []struct {
		name, label string
		want        bool
	}{{"local-cluster", "", true}, {"local-cluster", "false", false}, {"hub", "TRUE", true}, {"spoke", "", false}} {
		metadata := &metav1.ObjectMeta{Name: c.name, Annotations: map[string]string{annotationNodeSelector: `{"a":"b"}`}}
		if c.label != "" {
			metadata.Labels = map[string]string{labelLocal: c.label}
		}
		if selector, err := (managedCluster{metadata}).nodeSelector(); err != nil || (selector["a"] == "b") != c.want {
			t.Errorf("%+v: got %v, %v", c, selector, err)
		}
	}
}

func TestSeed(t *testing.T) {
	const claim, hypershift = "ns.ClusterClaim.hive.openshift.io/v1", "x.HypershiftDeployment.cluster.open-cluster-management.io"
	hosted := func(mode, host, addons string) map[string]string {
		return map[string]string{annotationDeployMode: mode, annotationHostingCluster: host, annotationHostedAddons: addons}
	}
	hostedClaim := hosted("Hosted", "h", "true")
	hostedClaim[annotationProvisioner] = claim
	for name, c := range map[string]struct {
		annotations map[string]string
		deleting    bool
		want        string
	}{
		"plain":              {},
		"hosted comes first": {annotations: hostedClaim, want: "policy "},
		"hosted":             {annotations: hosted("Hosted", "h", "TRUE"), want: "policy "},
		"mode in lower case": {annotations: hosted("hosted", "h", "true")},
		"no host":            {annotations: hosted("Hosted", "", "true")},
		"no hosted add-ons":  {annotations: hosted("Hosted", "h", "")},
		"claim":              {annotations: map[string]string{annotationProvisioner: claim}, want: "application cert policy search OpenShift"},
		"hypershift":         {annotations: map[string]string{annotationProvisioner: hypershift, annotationWithDefault: "true"}, want: "cert policy "},
		"default":            {annotations: map[string]string{annotationWithDefault: "True"}, want: "application cert policy search "},
		"disabled":           {annotations: map[string]string{annotationWithDefault: "true", annotationNoAutomatic: "True"}},
		"leaving":            {annotations: map[string]string{annotationWithDefault: "true"}, deleting: true},
	} {
		source := &object.Object{ObjectMeta: metav1.ObjectMeta{Name: "c1", Annotations: c.annotations}}
		if c.deleting {
			source.DeletionTimestamp = &metav1.Time{}
		}
		var config agentv1.KlusterletAddonConfig
		if seed := (Frontend{}).AddonFor(source); seed != nil && (seed.Decode(&config) != nil || seed.Ref().Key() != "c1/c1") {
			t.Errorf("%s: got %s", name, seed.Ref())
		}
		word := func(agent agentv1.KlusterletAddonAgentConfigSpec, word string) string {
			return map[bool]string{true: word + " "}[agent.Enabled]
		}
		spec := config.Spec
		if got := word(spec.ApplicationManagerConfig, "application") + word(spec.CertPolicyControllerConfig, "cert") +
			word(spec.PolicyController, "policy") + word(spec.SearchCollectorConfig, "search") + spec.ClusterLabels["vendor"]; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
