package apply

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAMapThatIsEmptiedDoesNotBecomeNull(t *testing.T) {
	e := newEnv(t)
	e.define("Chart", "Namespaced")
	const kind, emptied = "NAMESPACE.test/v1/Chart", "metadata: {name: c}, spec: {values: {limits: {}, replicas: 1}}"
	e.apply(kind, "metadata: {name: c}, spec: {values: {limits: {cpu: {max: 1}}, replicas: 1}}")
	ref := e.apply(kind, emptied)
	if diff := cmp.Diff(e.manifest(kind, emptied).Object["spec"], e.get(ref).Object["spec"]); diff != "" {
		t.Errorf("-applied +stored:\n%s", diff)
	}
}
