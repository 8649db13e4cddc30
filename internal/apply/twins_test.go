package apply

import (
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

// calicoView reads namespaced objects of Calico's API group from its CRDs, as its API server does.
type calicoView struct{ next http.RoundTripper }

func (v calicoView) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Path = strings.Replace(request.URL.Path, "/"+calicoAPIGroup+"/v1/namespaces/", "/"+calicoCRDGroup+"/v1/namespaces/", 1)
	return v.next.RoundTrip(request)
}

func TestCalicosTwoGroupsShowOneObject(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const kind = calicoCRDGroup + "/v1/NetworkSet"
	for _, group := range []string{calicoCRDGroup, calicoAPIGroup} {
		e.create(crdKind, definition(group, "NetworkSet", "Namespaced", "x-kubernetes-preserve-unknown-fields: true"))
		e.manifest(group+"/v1/NetworkSet", "metadata: {name: served}")
	}
	namespace := e.apply("Namespace", "metadata: {name: NAMESPACE}")
	stored := e.apply(kind, "metadata: {name: a}")
	viewed := stored
	viewed.Group = calicoAPIGroup

	config := rest.CopyConfig(e.sandbox.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return calicoView{next} })
	withView, err := cluster.Connect(t.Context(), config)
	must.Succeed(t, err)
	check := func(c *cluster.Cluster, deletedWith ...object.Ref) error {
		pruner := e.pruner(deletedWith...)
		pruner.Cluster = c
		return pruner.Check(t.Context(), []object.Ref{namespace})
	}
	for _, ref := range []object.Ref{stored, viewed} {
		if err := check(withView, ref); err != nil {
			t.Errorf("deleted as %s: %v", ref.ID(), err)
		}
	}
	if len(DataLosses(check(withView))) != 1 {
		t.Error("an object that nobody deletes is no content")
	}
	e.create(calicoAPIGroup+"/v1/NetworkSet", "metadata: {name: a}")
	if len(DataLosses(check(e.cluster, stored))) != 1 {
		t.Error("another stored object of the same name is no content")
	}
}
