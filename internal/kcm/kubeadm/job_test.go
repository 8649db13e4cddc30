package kubeadm

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/format"
)

func TestAResultOfALaterFormatIsNoSuccess(t *testing.T) {
	w := newWorld(t, "a")
	w.ask("new")
	w.finish(w.plan())
	status := &w.Installers[0].Status
	status.Phase = corev1.PodSucceeded
	status.ContainerStatuses[0].State.Terminated.Message = `{"version":2,"reason":{"code":"OperandFailed"}}`
	if _, err := Plan(w.want, &w.Facts, w.now); !format.IsLater(err) {
		t.Errorf("got %v, want a stall on the later format", err)
	}
}
