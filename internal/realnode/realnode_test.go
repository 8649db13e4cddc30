//go:build linux && e2e

package realnode_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/realnode"
)

func TestStaticPodRunsImportedProgram(t *testing.T) {
	realnode.Run(t, realnode.Options{NoControllerManager: true}, func(node *realnode.Node) {
		node.ImportProgram("example.test/scheduler:1", "kube-scheduler")
		node.RunStaticPod(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "version", Namespace: metav1.NamespaceSystem},
			Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{
				{Name: "version", Image: "example.test/scheduler:1", Command: []string{"kube-scheduler", "--version"}},
			}},
		})
		node.Await("the pod's log", func() error {
			log, err := node.Client.CoreV1().Pods(metav1.NamespaceSystem).GetLogs("version-"+realnode.Name, &corev1.PodLogOptions{}).DoRaw(t.Context())
			if err == nil && !strings.HasPrefix(string(log), "Kubernetes v1.") {
				return fmt.Errorf("it is %q", log)
			}
			return err
		})
	})
}
