package apply

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sandbox/detour"
)

// beforeWrites returns a connection that calls interfere right before each of the first writes to an object, dry runs too.
func (e *env) beforeWrites(ref object.Ref, writes int32, interfere func()) *cluster.Cluster {
	kubeconfig := filepath.Join(e.t.TempDir(), "busy")
	proxy := must.Get(detour.Start(e.sandbox.Config, kubeconfig))
	e.t.Cleanup(proxy.Close)
	var seen atomic.Int32
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method != http.MethodGet && strings.HasSuffix(r.URL.Path, "/"+ref.Name) && seen.Add(1) <= writes {
			interfere()
		}
		forward.ServeHTTP(w, r)
	})
	return must.Get(cluster.Connect(e.t.Context(), must.Get(clientcmd.BuildConfigFromFlags("", kubeconfig))))
}

// busy returns a connection on which a controller changes an object about as often in a row as a Deployment that starts.
func (e *env) busy(ref object.Ref) *cluster.Cluster {
	return e.beforeWrites(ref, 6, func() {
		e.patch("controller", ref, fmt.Sprintf(`{"metadata": {"annotations": {"seen": %q}}}`, e.get(ref).GetResourceVersion()))
	})
}

func TestAnObjectThatChangesAfterItWasReadIsReadAgain(t *testing.T) {
	e := newEnv(t)
	pruner := e.pruner()

	e.create("ConfigMap", "metadata: {name: shared}, data: {theirs: a}")
	shared := e.apply("ConfigMap", "metadata: {name: shared}, data: {mine: b}")
	pruner.Cluster = e.busy(shared)
	if removal, err := pruner.Preview(t.Context(), shared); err != nil || fmt.Sprint(removal.Withdrawn.Object["data"]) != "map[theirs:a]" {
		t.Errorf("Preview leaves %v: %v", removal.Withdrawn, err)
	}
	pruner.Cluster = e.busy(shared)
	if _, err := pruner.Delete(t.Context(), shared); err != nil || fmt.Sprint(e.get(shared).Object["data"]) != "map[theirs:a]" {
		t.Errorf("Delete leaves %v: %v", e.get(shared), err)
	}

	e.apply("ConfigMap", "metadata: {name: shared}, data: {mine: b}")
	pruner.Cluster = e.beforeWrites(shared, 1, func() { must.Succeed(t, e.cluster.Delete(t.Context(), shared, metav1.Preconditions{})) })
	if removal, err := pruner.Preview(t.Context(), shared); err != nil || removal.Action != ActionKeep {
		t.Errorf("for an object that has just gone, Preview gives the action %d: %v", removal.Action, err)
	}

	moved, heir := e.apply("ConfigMap", "metadata: {name: moved}"), SetOwner(object.Ref{Group: "keelson.dev", Kind: "AddonSet", Name: "heir"})
	if err := HandOver(t.Context(), e.busy(moved), moved, e.owner, heir); err != nil || !heir.Owns(e.get(moved)) {
		t.Errorf("after HandOver, the owner is %s: %v", OwnerOf(e.get(moved)), err)
	}
}
