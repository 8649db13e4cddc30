package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/detour"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(err.ErrStatus.Code))
	_ = json.NewEncoder(w).Encode(statusOf(err))
}

func statusOf(err *apierrors.StatusError) metav1.Status {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return status
}

// faults each spoil one request.
var faults = map[string]detour.Interceptor{
	"reset": func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
	"lost answer": func(_ http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !detour.IsWatch(r) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
		}
		panic(http.ErrAbortHandler)
	},
	"429": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "1")
		refuse(w, apierrors.NewTooManyRequests("the server is busy", 1))
	},
	"500": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refuse(w, apierrors.NewInternalError(errors.New("etcdserver: leader changed")))
	},
}

// spoil gives each fault twice, in a seeded order and at most sixteen requests apart. If all hit one add-on,
// its back-off then still ends within a command's timeout.
func (w *world) spoil(stream uint64) (count func() map[string]int) {
	const widestGap = 16
	var mu sync.Mutex
	random, left, done := rand.New(rand.NewPCG(*seed, stream)), slices.Repeat(slices.Sorted(maps.Keys(faults)), 2), map[string]int{}
	random.Shuffle(len(left), func(i, j int) { left[i], left[j] = left[j], left[i] })
	gap := random.IntN(widestGap)
	w.proxy.Intercept(func(response http.ResponseWriter, r *http.Request, forward http.Handler) {
		mu.Lock()
		name, spoiled := "", gap == 0 && len(left) > 0
		gap--
		if spoiled {
			name, left, gap = left[0], left[1:], random.IntN(widestGap)
			done[name]++
		}
		mu.Unlock()
		if spoiled {
			faults[name](response, r, forward)
		} else {
			forward.ServeHTTP(response, r)
		}
	})
	return func() map[string]int {
		mu.Lock()
		defer mu.Unlock()
		return maps.Clone(done)
	}
}

// expireWatches breaks every watch, and answers the next one of each as the server does when it no
// longer has the events since.
func (w *world) expireWatches(meanwhile func()) {
	var expired sync.Map
	resume := make(chan struct{})
	w.proxy.Intercept(func(response http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodGet && !strings.Contains(r.URL.Path, "/leases/") {
			<-resume
		}
		if detour.IsWatch(r) {
			if _, before := expired.LoadOrStore(r.URL.Path+r.URL.Query().Get("labelSelector")+r.URL.Query().Get("fieldSelector"), true); !before {
				status, _ := json.Marshal(statusOf(apierrors.NewResourceExpired("too old resource version")))
				response.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(response, `{"type": "ERROR", "object": %s}`, status)
				return
			}
		}
		forward.ServeHTTP(response, r)
	})
	w.proxy.Reset()
	defer close(resume)
	meanwhile()
}

// TestTheOperatorOutlastsFaults has commands store revisions directly, and the operator work on them through the proxy.
func TestTheOperatorOutlastsFaults(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.New(t)
	faulty := newWorld(t, cluster)
	operator := faulty.Operator()
	life := func(w *world, before func(revision int)) (states []map[string]string) {
		for i, revision := range [][2]string{{"one", "dropped"}, {"two", "added"}} {
			before(i)
			writeStack(w, revision[0], revision[1])
			w.Apply("--prune")
			states = append(states, w.census().State)
		}
		return states
	}
	want := life(&world{Env: keelsontest.On(t, cluster)}, func(int) {})

	w := &world{Env: keelsontest.On(t, cluster)}
	var count func() map[string]int
	got := life(w, func(revision int) { count = faulty.spoil(uint64(revision)) })
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("the outcome differs (-undisturbed +with faults):\n%s", diff)
	}
	if met := count(); len(met) < 2 {
		t.Fatalf("too few faults were met to tell: %v", met)
	}
	before, app := w.census(), w.Object("v1", "ConfigMap", "app")

	faulty.expireWatches(app.Delete)
	app.Await("{.data.key}", "two")

	if err := cluster.RestartAPIServer(t.Context()); err != nil {
		t.Fatal(err)
	}
	app.Patch(`{"data": {"key": "edited"}}`)
	app.Await("{.data.key}", "two")

	after := w.census()
	if diff := cmp.Diff(before.State, after.State); diff != "" || len(after.survivors(before)) != len(before.uids)-1 {
		t.Errorf("more than the deleted object has changed; kept are %v:\n%s", after.survivors(before), diff)
	}
	if result := operator.Interrupt(); result.Code != 0 {
		t.Error(result)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sandboxtest.New(t))
	var refused, repeated atomic.Pointer[time.Time]
	w.proxy.Intercept(func(response http.ResponseWriter, r *http.Request, forward http.Handler) {
		now := time.Now()
		if detour.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/app") {
			if refused.CompareAndSwap(nil, &now) {
				faults["429"](response, r, forward)
				return
			}
			repeated.CompareAndSwap(nil, &now)
		}
		forward.ServeHTTP(response, r)
	})
	writeStack(w, "one", "more")
	w.Apply()
	w.ExpectHistory("app", "1 deployed")
	if pause := repeated.Load().Sub(*refused.Load()); pause < time.Second {
		t.Errorf("the request came again after %s, and the server had asked for a second", pause)
	}

	t.Run("two commands at once", func(t *testing.T) {
		writeStack(w, "two", "more")
		for _, process := range []*keelsontest.Process{w.Start(apply...), w.Start(apply...)} {
			if result := process.Wait(); result.Code != 0 {
				t.Error(result)
			}
		}
		w.ExpectHistory("app", "1 superseded, 2 deployed")
	})
}

// A set stores its add-ons side by side, so a dependant's change may be there before its dependency's.
func TestASlowWriteKeepsTheOrder(t *testing.T) {
	w := newWorld(t, sandboxtest.Shared(t))
	writeStack(w, "one", "dropped")
	w.Apply()

	slow, resume := context.WithCancel(t.Context())
	w.intercept(func(response http.ResponseWriter, r *http.Request, forward http.Handler) {
		if detour.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/helmcharts/base") && !r.URL.Query().Has("dryRun") {
			<-slow.Done()
		}
		forward.ServeHTTP(response, r)
	})
	writeStack(w, "two", "added")
	running := w.Start(apply...)
	app := w.Object("helm.cattle.io/v1", "HelmChart", "app")
	app.Await(keelsontest.Condition("Ready", "message"), "waits for base")
	w.ExpectHistory("app", "1 deployed")

	resume()
	if result := running.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	w.ExpectHistory("app", "1 superseded, 2 deployed")
}
