package workflow_test

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
)

func TestADecryptedObjectKeepsToTheEnginesRules(t *testing.T) {
	for name, withOperator := range map[string]bool{"alone": false, "beside an operator": true} {
		t.Run(name, func(t *testing.T) {
			e, key := keelsontest.New(t), sopstest.NewKey(t)
			e.Vars = append(e.Vars, "SOPS_AGE_KEY="+key.Identity)
			if withOperator {
				e.Operator()
			}
			encrypted := func(name, dependsOn string) string {
				return key.Object(e.Expand("apiVersion: v1\nkind: ConfigMap\ndata: {key: hunter2}\n" +
					"metadata: {name: " + name + ", namespace: NAMESPACE, annotations: {keelson.dev/depends-on: '" + dependsOn + "'}}"))
			}
			e.ChartOf("db", keelsontest.Deployment("db", sandbox.SimulateHold))
			e.Write("db.yaml", keelsontest.HelmChart("db", ""))
			e.Write("waits.yaml", encrypted("waits", "Deployment/NAMESPACE/db"))
			e.Write("free.yaml", encrypted("free", ""))
			held := e.Start("apply", "-f", ".", "--timeout", "1m")
			configMap(e, "free").Await("{.data.key}", "hunter2")
			e.Object("apps/v1", "Deployment", "db").Await("{.status.replicas}", "1")
			held.Interrupt()
			configMap(e, "waits").ExpectAbsent()

			e.ChartOf("db", keelsontest.Deployment("db", ""))
			e.Apply()
			configMap(e, "waits").Expect("{.data.key}", "hunter2")

			e.Create("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: theirs, namespace: NAMESPACE, labels: {app.kubernetes.io/managed-by: Helm}, " +
				"annotations: {meta.helm.sh/release-name: theirs, meta.helm.sh/release-namespace: NAMESPACE}}")
			e.Write("theirs.yaml", encrypted("theirs", ""))
			e.Fails([]string{"apply", "-f", ".", "--timeout", "1m"}, "ConfigMap NAMESPACE/theirs belongs to")
			configMap(e, "theirs").Expect("{.data.key}", "")
		})
	}
}
