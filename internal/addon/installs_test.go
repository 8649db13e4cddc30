package addon

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestControllerStateOf(t *testing.T) {
	workload := func(replicas *int32, annotations map[string]string) *object.Object {
		o, err := object.FromTyped(&appsv1.Deployment{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
			ObjectMeta: metav1.ObjectMeta{Annotations: annotations}, Spec: appsv1.DeploymentSpec{Replicas: replicas},
		})
		must.Succeed(t, err)
		return o
	}
	on, off := workload(nil, nil), workload(new(int32(0)), nil)
	takenOver := workload(new(int32(0)), map[string]string{AnnotationStopped: "1"})
	for name, test := range map[string]struct {
		manifest, live *object.Object
		due            bool
		want           controllerState
	}{
		"about to be created":          {on, nil, true, controllerPending},
		"about to be scaled up":        {on, off, true, controllerPending},
		"running":                      {on, on, false, controllerRunning},
		"about to be scaled to zero":   {off, on, true, controllerRunning},
		"created with no replicas":     {off, nil, true, controllerOff},
		"deleted, and not restored":    {on, nil, false, controllerOff},
		"stopped by hand":              {on, off, false, controllerOff},
		"taken over, and then adopted": {on, takenOver, true, controllerOff},
	} {
		if got := controllerStateOf(test.manifest, test.live, test.due); got != test.want {
			t.Errorf("%s: the state is %d, want %d", name, got, test.want)
		}
	}
}
