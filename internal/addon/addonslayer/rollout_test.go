package addonslayer_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

var fourLayers = []string{"bootstrap", "base", "mgmt", "apps"}

// rollout is one commit over four layers that changes, adds and drops releases, and moves one to a
// later layer and one to an earlier.
type rollout struct {
	*world
	later, earlier, workload string
}

// beginRollout deploys the revision before that commit.
func beginRollout(w *world, source string) rollout {
	w.commit(files{
		"bootstrap/all.yaml":      w.chartSource("charts") + release("network", says("one")) + release("later", "values: {pod: none}"),
		"base/kustomization.yaml": "resources: [../shared/dns.yaml]\n",
		"shared/dns.yaml":         release("dns"),
		"mgmt/deep/er/all.yml":    release("monitor") + release("dropped"),
		"mgmt/README.md":          "Not a manifest.",
		"apps/all.yaml":           release("shop", says("one")) + release("earlier"),
	})
	w.expectOrder(w.Writes(func() {
		w.Create(source + layer("bootstrap") + layer("base", after("bootstrap")) + layer("mgmt", after("base")) + layer("apps", after("mgmt")))
		w.awaitDeployed(fourLayers...)
	}), "network", "dns", "monitor", "shop")
	return rollout{w, w.identity("later"), w.identity("earlier"), w.Object("apps/v1", "Deployment", "later").UID()}
}

// push changes nothing in base, and the order must carry through it.
func (r rollout) push() {
	r.world.push(files{
		"bootstrap/all.yaml":      r.chartSource("charts") + release("network", "values: {message: two, pod: none}") + release("earlier"),
		"base/kustomization.yaml": "resources: [../shared/dns.yaml]\n",
		"shared/dns.yaml":         release("dns"),
		"mgmt/deep/er/all.yml":    release("monitor") + release("added"),
		"apps/all.yaml":           release("shop", says("two")) + release("later", "values: {pod: none}"),
	})
}

func (r rollout) expectLanded(writes []sandbox.Request) {
	r.T.Helper()
	r.expectOrder(writes, "network", "added", "shop")
	r.expectOrder(writes, "dropped", "added")
	r.config("shop").Expect("{.data.message}", "two")
	r.release("dropped").ExpectAbsent()
	r.ExpectHistory("dropped", "")
	r.expectUntouched("later", r.later)
	r.expectUntouched("earlier", r.earlier)
	r.Object("apps/v1", "Deployment", "later").Expect("{.metadata.uid}", r.workload)
	r.release("later").Expect(belongsTo+orphaned, "NAMESPACE-apps NAMESPACE-apps")
	r.release("earlier").Expect(belongsTo+orphaned, "NAMESPACE-bootstrap NAMESPACE-bootstrap")
	r.layer("apps").Expect(resources, "later Deployed;shop Deployed;")
	r.expectNeverFailed(fourLayers...)
}

func commitLandsInOrder(w *world, source string) {
	r := beginRollout(w, source)
	r.expectLanded(w.Writes(func() {
		r.push()
		w.awaitDeployed(fourLayers...)
	}))
	if fetches := w.git.Fetches(); fetches != 2 {
		w.T.Errorf("two revisions took %d fetches", fetches)
	}
}

// TestKilledDuringAMove kills the operator after each write to a moving release, or to the record of
// a layer that loses or gains one. The layers have no adoption window to hide a mistake in.
func TestKilledDuringAMove(t *testing.T) {
	for name, source := range map[string]func(*world) string{
		"HTTP": func(w *world) string { return gitSource(w.repo.URL) },
		"SSH":  func(w *world) string { return w.sshSource(w.git.Identity, w.git.KnownHosts) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			wire := newTripwire(w, `/(helmreleases/(later|earlier)|addonslayers/.*-(bootstrap|apps))$`)
			operator := w.Operator()
			r := beginRollout(w, source(w))
			kills := 0
			r.expectLanded(w.Writes(func() {
				wire.arm()
				r.push()
				for wire.trippedBefore(func() bool { return w.layer("apps").Field(state+" {.status.revision}") == "Deployed "+w.revision }) {
					if kills++; kills > 40 {
						t.Fatal("the move makes no progress between kills")
					}
					operator.Kill()
					wire.arm()
					operator = w.Start("run")
				}
				w.awaitDeployed(fourLayers...)
			}))
			t.Logf("killed %d times", kills)
			if kills < 4 {
				t.Errorf("two handovers and two records should have taken more than %d kills", kills)
			}
		})
	}
}

// tripwire stands between Keelson and the API server. Once armed, it lets one write to a matching
// path through and no write after it, so a kill has the effect of one at that very moment.
type tripwire struct {
	t              testing.TB
	mu             sync.Mutex
	armed, tripped bool
}

func newTripwire(w *world, paths string) *tripwire {
	target, err := url.Parse(w.Cluster.Config.Host)
	if err != nil {
		w.T.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(response http.ResponseWriter, _ *http.Request, _ error) {
		response.WriteHeader(http.StatusBadGateway)
	}
	if proxy.Transport, err = rest.TransportFor(w.Cluster.Config); err != nil {
		w.T.Fatal(err)
	}
	wire, fatal := &tripwire{t: w.T}, regexp.MustCompile(paths)
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodGet {
			wire.mu.Lock()
			defer wire.mu.Unlock()
			if wire.tripped {
				panic(http.ErrAbortHandler)
			}
			wire.tripped = wire.armed && fatal.MatchString(request.URL.Path) && !request.URL.Query().Has("dryRun")
		}
		proxy.ServeHTTP(response, request)
	}))
	w.T.Cleanup(server.Close)
	w.Write("kubeconfig", "{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], "+
		"clusters: [{name: c, cluster: {server: '"+server.URL+"'}}]}")
	w.Vars = append(w.Vars, "KUBECONFIG="+filepath.Join(w.Dir, "kubeconfig"))
	return wire
}

func (wire *tripwire) arm() {
	wire.mu.Lock()
	defer wire.mu.Unlock()
	wire.armed, wire.tripped = true, false
}

// trippedBefore waits until the wire has tripped, or else the work is done.
func (wire *tripwire) trippedBefore(done func() bool) (tripped bool) {
	wire.t.Helper()
	sandboxtest.Eventually(wire.t, func() error {
		wire.mu.Lock()
		tripped = wire.tripped
		wire.mu.Unlock()
		if tripped || done() {
			return nil
		}
		return errors.New("the operator has neither finished nor written")
	})
	return tripped
}
