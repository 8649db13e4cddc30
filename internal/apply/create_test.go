package apply

import (
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

// readsFirst answers a patch as Calico's API server does for a policy: with the error of reading the object.
type readsFirst struct{ next http.RoundTripper }

func (r readsFirst) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodPatch {
		read := request.Clone(request.Context())
		read.Method, read.Body, read.GetBody, read.ContentLength, read.URL.RawQuery = http.MethodGet, nil, nil, 0, ""
		response, err := r.next.RoundTrip(read)
		if err != nil || response.StatusCode != http.StatusOK {
			return response, err
		}
		if err := response.Body.Close(); err != nil {
			return nil, err
		}
	}
	return r.next.RoundTrip(request)
}

func TestApplyCreatesWhereTheServerOnlyUpdates(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	config := rest.CopyConfig(e.sandbox.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return readsFirst{next} })
	var err error
	e.cluster, err = cluster.Connect(t.Context(), config)
	must.Succeed(t, err)

	first := e.manifest("ConfigMap", "metadata: {name: a}, data: {kept: one, dropped: two}")
	_, err = e.applier().Apply(t.Context(), first, Options{DryRun: true})
	must.Succeed(t, err)
	stale := first.DeepCopy()
	stale.SetUID("deleted")
	if _, err := e.applier().Apply(t.Context(), stale, Options{}); !apierrors.IsNotFound(err) {
		t.Errorf("applying to a deleted object: got %v, want it not found", err)
	}
	if e.get(object.RefOf(first)) != nil {
		t.Fatal("a dry run, or an apply to a deleted object, created it")
	}

	e.apply("ConfigMap", "metadata: {name: a}, data: {kept: one, dropped: two}")
	ref := e.apply("ConfigMap", "metadata: {name: a}, data: {kept: three}")
	if diff := cmp.Diff(map[string]any{"kept": "three"}, e.get(ref).Object["data"]); diff != "" {
		t.Errorf("after a second apply (-want +got):\n%s", diff)
	}
}
