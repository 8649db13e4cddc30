package engine_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

func TestAnOrphanedObjectDoesNotGetItsOwnerBack(t *testing.T) {
	t.Parallel()
	e := keelsontest.New(t)
	e.Create(keelsontest.ConfigMap("owner", "1"))
	owner, dependent := e.Object("v1", "ConfigMap", "owner"), e.Object("v1", "ConfigMap", "dependent")
	manifest := "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: dependent\n  namespace: NAMESPACE\n" +
		"  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: " + owner.UID() + "}]\n"
	e.Write("all.yaml", manifest)
	e.Apply()
	before := dependent.UID()

	orphan := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
	must.Succeed(t, e.Cluster.Client.CoreV1().ConfigMaps(e.Namespace).Delete(t.Context(), "owner", orphan))
	owner.AwaitAbsent()
	for _, text := range []string{manifest, manifest + "data: {changed: 'true'}\n"} {
		e.Write("all.yaml", text)
		apply := e.Start("apply", "-f", ".", "--timeout", "1m")
		apply.AwaitOutput(t, "which has been deleted")
		apply.Interrupt()
		dependent.Expect("{.metadata.uid}{.metadata.ownerReferences}", before)
	}
}
