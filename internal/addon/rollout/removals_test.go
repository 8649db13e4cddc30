package rollout_test

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestABrokenFolderIsNotRolledOut(t *testing.T) {
	cluster := sandboxtest.New(t)
	w := newWorld(t, []*sandboxtest.Cluster{cluster, cluster, cluster})
	w.writeRollout("clusters: {contexts: [{name: a}]}", "template: {prune: true}")
	w.Write("a.yaml", keelsontest.ConfigMap("a", "x"))
	w.Write("b.yaml", keelsontest.ConfigMap("b", "x"))
	w.OK(fleetApply...)

	w.ExpectNoWrites(func() {
		w.Write("a.yaml", keelsontest.ConfigMap("a", "x")+"\nimutable: true")
		w.Fails(fleetApply, "a.yaml:5", "did you mean immutable?")
		w.Write("a.yaml", "")
		w.Fails(fleetApply, "a.yaml: this file is empty, but the file had objects")
	})
	w.rollout.Patch(`{"metadata": {"annotations": {"keelson.dev/files": null}}}`)
	w.Fails(fleetApply, "a.yaml: this file is empty, and may have had objects")
	w.a.configMap("a").UID()

	w.Remove("a.yaml")
	w.Declines(fleetApply, "On a:", "- ConfigMap NAMESPACE/a")
	w.Write("c.yaml", keelsontest.ConfigMap("c", "x"))
	w.OK(fleetApply...)
	w.a.configMap("a").ExpectAbsent()
	w.Declines([]string{"fleet", "undo", "NAMESPACE"}, "On a:", "- ConfigMap NAMESPACE/c")

	t.Log("an object that another set has with other content needs takeOwnership")
	other := keelsontest.On(t, cluster)
	other.Write("d.yaml", w.Expand(keelsontest.ConfigMap("d", "theirs")))
	other.Apply()
	w.Write("d.yaml", keelsontest.ConfigMap("d", "ours"))
	w.Fails(fleetApply, "spec.template.takeOwnership")
	w.a.configMap("d").Expect("{.data.key}", "theirs")
	w.writeRollout("clusters: {contexts: [{name: a}]}", "template: {prune: true, takeOwnership: true}")
	w.OK(fleetApply...)
	w.a.configMap("d").Expect("{.data.key}", "ours")
	w.Remove("d.yaml")
	w.OK(fleetApply...)
	w.a.configMap("d").Expect("{.data.key}", "theirs")
}
