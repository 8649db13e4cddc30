package operator

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/object"
)

func TestClassifyCRD(t *testing.T) {
	for name, test := range map[string]struct {
		annotations map[string]string
		want        crdState
	}{
		"another tool's":      {nil, crdForeign},
		"the first release's": {map[string]string{annotationDigest: "sha256:1"}, crdEarlier},
		"earlier":             {map[string]string{annotationRevision: "8"}, crdEarlier},
		"the same":            {map[string]string{annotationRevision: "9"}, crdCurrent},
		"later":               {map[string]string{annotationRevision: "10"}, crdLater},
		"later, with digest":  {map[string]string{annotationRevision: "10", annotationDigest: "sha256:1"}, crdLater},
		"unreadable":          {map[string]string{annotationRevision: "2.1"}, crdLater},
	} {
		live := &object.Object{ObjectMeta: metav1.ObjectMeta{Annotations: test.annotations}}
		if got := classifyCRD(live, 9); got != test.want {
			t.Errorf("%s: got state %d, want %d", name, got, test.want)
		}
	}
	if got := classifyCRD(nil, 9); got != crdAbsent {
		t.Errorf("no CRD: got state %d, want %d", got, crdAbsent)
	}
}
