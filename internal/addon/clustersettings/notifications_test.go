package clustersettings_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const (
	kustomizeAPI = "kustomize.toolkit.fluxcd.io/v1"

	alertCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: alerts.notification.toolkit.fluxcd.io}
spec:
  group: notification.toolkit.fluxcd.io
  scope: Namespaced
  names: {kind: Alert, plural: alerts}
  versions:
  - {name: v1beta3, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`
	alert = `apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Alert
metadata: {name: all}
spec: {eventSources: [{kind: Kustomization, name: '*'}]}`
)

// inbox is a server that keeps the bodies that it accepts.
type inbox struct {
	*httptest.Server
	down   atomic.Bool
	mu     sync.Mutex
	bodies []string
}

func newInbox(t *testing.T) *inbox {
	i := &inbox{}
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if i.down.Load() {
			http.Error(w, r.URL.String(), http.StatusServiceUnavailable)
			return
		}
		body, _ := io.ReadAll(r.Body)
		i.mu.Lock()
		defer i.mu.Unlock()
		i.bodies = append(i.bodies, string(body))
	}))
	t.Cleanup(i.Close)
	return i
}

// about returns the bodies that name a namespace.
func (i *inbox) about(namespace string) []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(i.bodies), func(body string) bool { return !strings.Contains(body, `"namespace":"`+namespace+`"`) })
}

// await waits until the bodies about the test's namespace are just those wanted, in any order.
func (i *inbox) await(e *keelsontest.Env, summarize func(string) string, want []string) {
	e.T.Helper()
	want = slices.Sorted(slices.Values(want))
	sandboxtest.Eventually(e.T, func() error {
		var got []string
		for _, body := range i.about(e.Namespace) {
			got = append(got, summarize(body))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("got the events\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		return nil
	})
}

// asFlux gives the fields of an event by which notification-controller routes it.
func asFlux(body string) string {
	var e eventv1.Event
	if err := json.Unmarshal([]byte(body), &e); err != nil {
		return err.Error()
	}
	group := e.InvolvedObject.GroupVersionKind().Group
	return strings.Join(strings.Fields(fmt.Sprintln(e.InvolvedObject.Name, e.Severity, e.Reason, e.Metadata[group+"/revision"], e.Metadata[group+"/commit_status"])), " ")
}

func asWebhook(body string) string {
	var e struct{ Name, Event string }
	if err := json.Unmarshal([]byte(body), &e); err != nil {
		return err.Error()
	}
	return e.Name + " " + e.Event
}

func awaitStatus(e *keelsontest.Env, says string, present bool) {
	e.T.Helper()
	sandboxtest.Eventually(e.T, func() error {
		if got := e.OK("status").Stderr; strings.Contains(got, says) != present {
			return fmt.Errorf("status has %q: %v; it says:\n%s", says, !present, got)
		}
		return nil
	})
}

func TestPeopleAreTold(t *testing.T) {
	const token = "t0ken-of-the-hook"
	e, controller, webhook := keelsontest.New(t), newInbox(t), newInbox(t)
	repo := sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo("repo")
	address, _ := url.Parse(controller.URL)
	// No resolver knows this name, as on the host network.
	flag := e.Expand("--events-addr=http://events.NAMESPACE.svc.cluster.local.:" + address.Port() + "/")
	e.Create("{apiVersion: v1, kind: Service, metadata: {name: events}, spec: {type: ExternalName, externalName: localhost}}")
	operator := e.Operator(flag)
	e.Create(keelsontest.Stream(alertCRD, alert, clusterSettings("notifications: [{secretRef: {name: hook, namespace: NAMESPACE}, events: [Failed, Recovered, DriftCorrected]}]")))
	defer e.Object("keelson.dev/v1alpha1", "ClusterSettings", "default").Delete()
	defer e.Object("notification.toolkit.fluxcd.io/v1beta3", "Alert", "all").Delete()
	awaitStatus(e, e.Expand("events do not reach Secret NAMESPACE/hook: it does not exist"), true)
	e.Create("{apiVersion: v1, kind: Secret, metadata: {name: hook}, stringData: {address: \"generic+" + webhook.URL + "/" + token + "?template=json\\n\"}}")

	commit := func(infra string) string {
		return "main@sha1:" + repo.Commit("main", map[string]string{"infra/all.yaml": e.Expand(infra), "apps/all.yaml": e.Expand(keelsontest.ConfigMap("app", "1"))})
	}
	// A Receiver asks for a fetch in this way.
	push := func(infra string) string {
		revision := commit(infra)
		e.Object("source.toolkit.fluxcd.io/v1", "GitRepository", "repo").Patch(fmt.Sprintf(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, revision))
		return revision
	}
	var toFlux, toWebhook []string
	expect := func(revision string, events ...string) {
		t.Helper()
		for _, event := range events {
			toFlux = append(toFlux, strings.Replace(event, "@", revision, 1))
		}
		controller.await(e, asFlux, toFlux)
	}
	const fetched, infraReady, appsReady = "repo info NewArtifact @", "infra info ReconciliationSucceeded @", "apps info ReconciliationSucceeded @"

	t.Log("a revision is ready")
	revision := commit(keelsontest.ConfigMap("infra", "1"))
	const set = "{apiVersion: " + kustomizeAPI + ", kind: Kustomization, metadata: {name: %[1]s, annotations: {event.toolkit.fluxcd.io/team: blue}}," +
		" spec: {interval: 1h, prune: true, path: %[1]s, sourceRef: {kind: GitRepository, name: repo}, dependsOn: [%s]}}"
	e.Create(keelsontest.Stream("{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: repo}, spec: {interval: 1h, ref: {branch: main}, url: '"+repo.URL+"'}}",
		fmt.Sprintf(set, "infra", ""), fmt.Sprintf(set, "apps", "{name: infra}")))
	expect(revision, fetched, infraReady, infraReady+" update", appsReady, appsReady+" update")
	if last := controller.about(e.Namespace)[4]; !strings.Contains(last, `"event.toolkit.fluxcd.io/team":"blue"`) {
		t.Errorf("the event lacks its object's annotation: %s", last)
	}

	t.Log("only the root cause fails, and a dead destination holds back no other")
	webhook.down.Store(true)
	expect(push("kind: ["), fetched, "infra error BuildFailed @")
	awaitStatus(e, "hook: it answers 503 Service Unavailable", true)

	t.Log("a successor repeats nothing, and delivers what is left")
	log := operator.Interrupt().Stderr
	awaitStatus(e, "sends nothing to the cluster's Alerts (1) until an operator runs", true)
	webhook.down.Store(false)
	operator = e.Operator(flag)
	toWebhook = append(toWebhook, "infra Failed")
	webhook.await(e, asWebhook, toWebhook)

	t.Log("it recovers, and a commit that changes nothing for apps only gets its status")
	revision = push(keelsontest.ConfigMap("infra", "2"))
	expect(revision, fetched, infraReady, infraReady+" update", appsReady+" update")

	t.Log("drift is repaired")
	e.Object("v1", "ConfigMap", "app").Patch(`{"data":{"key":"edited"}}`)
	expect(revision, "apps info DriftCorrected @")
	webhook.await(e, asWebhook, append(toWebhook, "infra Recovered", "apps DriftCorrected"))
	awaitStatus(e, "events do not reach", false)

	t.Log("a restart with nothing to tell writes nothing")
	log += operator.Interrupt().Stderr
	ledger := e.Object("v1", "ConfigMap", "keelson-system/keelson-notifications")
	version := ledger.Field("{.metadata.resourceVersion}")
	operator = e.Operator(flag)
	awaitStatus(e, "Alerts", false)
	log += operator.Interrupt().Stderr
	ledger.Expect("{.metadata.resourceVersion}", version)
	expect(revision)
	if strings.Contains(log+ledger.Field("{.data}"), token) {
		t.Errorf("the destination's address is in the ledger or the log:\n%s", log)
	}

	operator = e.Operator(flag)
	t.Log("a chart repository that is down is one failure, and not one for each release")
	e.Create("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: down}, spec: {interval: 1h, url: 'http://127.0.0.1:1'}}\n---\n" +
		"{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web}, spec: {interval: 1h," +
		" chart: {spec: {chart: web, version: 1.0.0, sourceRef: {kind: HelmRepository, name: down}}}}}")
	web := e.Object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web")
	web.AwaitContains(keelsontest.Condition("Ready", "message"), "refused")
	// A later failure shows that the release's would have been due.
	expect(push("kind: {"), "down error IndexationFailed", fetched, "infra error BuildFailed @")
	expect(push(keelsontest.ConfigMap("infra", "4")), fetched, infraReady, infraReady+" update", appsReady+" update")
	for _, o := range []keelsontest.Object{web, e.Object("source.toolkit.fluxcd.io/v1", "HelmRepository", "down")} {
		o.Delete()
		o.AwaitAbsent()
	}

	operator.Interrupt()

	t.Log("a tenant's Service is not taken for notification-controller")
	e.Create("{apiVersion: v1, kind: Service, metadata: {name: notification-controller}, spec: {ports: [{port: 80}]}}")
	e.Operator()
	awaitStatus(e, "no events are sent to the cluster's Alerts (1): there is no Service", true)

	t.Log("Flux's own is, and from outside the cluster it is asked for through the API server")
	e.Create("{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}\n---\n" +
		"{apiVersion: v1, kind: Service, metadata: {name: notification-controller, namespace: flux-system}, spec: {selector: {app: none}, ports: [{name: http, port: 80}]}}")
	defer e.Object("v1", "Service", "flux-system/notification-controller").Delete()
	awaitStatus(e, "Service flux-system/notification-controller has no ready pod", true)
	push(keelsontest.ConfigMap("infra", "3"))
	awaitStatus(e, "events do not reach notification-controller: it answers 503", true)
}
