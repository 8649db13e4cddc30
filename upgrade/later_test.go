package upgrade

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const (
	// laterRecord fits none of today's types.
	laterRecord   = `{"format":2,"version":2,"objects":7,"inventory":7,"leftovers":7,"nodes":7,"endpoint":7,"files":7}`
	damagedRecord = `{"format":1,"vers`

	saysLater   = "has format 2, which a later Keelson wrote"
	saysDamaged = "is damaged"
)

// A place is where a record is stored: a key of a map in an object.
type place struct {
	holder keelsontest.Object
	// in is "metadata.annotations" or "data".
	in, key string
}

func annotation(o keelsontest.Object, key string) place { return place{o, "metadata.annotations", key} }

func (p place) get() string {
	return p.holder.Field("{." + p.in + "." + strings.ReplaceAll(p.key, ".", `\.`) + "}")
}

// set removes the key if text is empty.
func (p place) set(text string) {
	var patch any = map[string]any{p.key: text}
	if text == "" {
		patch = map[string]any{p.key: nil}
	}
	if p.in == "data" {
		patch = map[string]any{"data": patch}
	} else {
		patch = map[string]any{"metadata": map[string]any{"annotations": patch}}
	}
	p.holder.Patch(string(must.Get(json.Marshal(patch))))
}

// resume has an engine work on one add-on, from what is stored.
func resume(addon string) []string { return []string{"resume", addon, "--timeout", "1m"} }

func TestARecordThatCannotBeReadStallsItsAddon(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.restore(recordings(t)[0])
	before := w.fingerprints()
	var (
		installation = w.Object("operator.tigera.io/v1", "Installation", "default")
		manager      = w.Object("operator.openshift.io/v1", "KubeControllerManager", "cluster")
		layer        = w.Object("kraan.io/v1alpha1", "AddonsLayer", "base")
		chart        = w.Object("helm.cattle.io/v1", "HelmChart", "web")
		set          = w.Object(keelsonAPI, "AddonSet", "fleet")
		config       = w.Object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "config")
	)
	records := map[string]string{laterRecord: saysLater, damagedRecord: saysDamaged}
	numbers := map[string]string{"2": saysLater, "two": saysDamaged}
	// Were the layer or the Kustomization to go on, they would prune.
	w.writeFolders(false)

	for _, test := range []struct {
		addon  string
		object keelsontest.Object
		place  place
		// says maps each text to store to what Keelson must say of it.
		says map[string]string
		// deleted is set where a finalizer must keep the object. The record then stays unreadable.
		deleted bool
	}{
		{"Installation/default", installation, annotation(w.Object("apps/v1", "DaemonSet", "calico-system/calico-node"), "keelson.dev/inherited"), records, false},
		{"Installation/default", installation, annotation(w.Object("v1", "Secret", "tigera-operator/node-certs"), "keelson.dev/former-signers"), map[string]string{laterRecord: saysDamaged}, false},
		{"KubeControllerManager/cluster", manager, annotation(manager, "keelson.dev/inventory"), records, false},
		{"KubeControllerManager/cluster", manager, place{w.configMap("kube-system/keelson-controller-manager"), "data", "ledger.yaml"}, map[string]string{laterRecord: saysLater, "": saysDamaged}, false},
		{"Installation/default", installation, annotation(installation, "keelson.dev/inventory"), records, true},
		{"AddonsLayer/base", layer, annotation(layer, "keelson.dev/layer-record"), records, true},
		{"HelmChart/apps/web", chart, annotation(w.Object("v1", "Secret", "sh.helm.release.v1.web.v1"), "keelson.dev/release"), records, true},
		{"Kustomization/apps/config", config, annotation(config, "keelson.dev/format"), numbers, true},
		{"AddonSet/fleet", set, annotation(set, "keelson.dev/format"), numbers, true},
	} {
		t.Log(test.addon, test.place.key)
		sound := test.place.get()
		expectStall := func(text, says string) {
			w.Fails(resume(test.addon), says, "nothing more can happen")
			test.object.AwaitContains("{.status.conditions[*].message}", says)
			if got := test.place.get(); got != text {
				t.Fatalf("%s was overwritten with %q", test.place.key, got)
			}
		}
		var text, says string
		for text, says = range test.says {
			test.place.set(text)
			expectStall(text, says)
		}
		if test.deleted {
			test.object.Delete()
			expectStall(text, says)
		} else {
			test.place.set(sound)
			w.OK(resume(test.addon)...)
		}
		test.object.UID()
	}
	w.expectUnchanged(before)

	t.Log("an entry of Flux's inventory")
	annotation(config, "keelson.dev/format").set("")
	config.Patch(`{"status":{"inventory":{"entries":[{"id":"apps/kustomization-kept","v":"v1"}]}}}`, "status")
	w.Fails(resume("Kustomization/apps/config"), "status.inventory "+saysDamaged)
	config.Expect("{.status.inventory.entries[*].id}", "apps/kustomization-kept")
}

func TestCommandsLeaveALaterSetOrRolloutAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.restore(recordings(t)[0])
	w.applyAll()
	w.writeFolders(false)

	t.Log("an operator's notice, whose tenant flags a command must follow")
	notice := annotation(w.Object("coordination.k8s.io/v1", "Lease", "keelson-system/keelson"), "keelson.dev/operator")
	notice.set(laterRecord)
	w.Fails(resume("AddonSet/apps"), "keelson.dev/operator", saysLater)
	notice.set("")

	for _, test := range []struct{ kind, name, resource, revision string }{
		{"AddonSet", "apps", "addonsets", `{"spec":{"revision":%q}}`},
		{"Rollout", "fleet", "rollouts", `{"spec":{"template":{"content":%q}}}`},
	} {
		stored := w.Object(keelsonAPI, test.kind, test.name)
		refused := func(says string) { w.ExpectNoWrites(func() { w.Fails(applyArgs(test.name), says) }) }
		w.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", test.resource+".keelson.dev").Patch(`{
			"metadata":{"annotations":{"keelson.dev/schema-revision":"1000"}},
			"spec":{"versions":[{"name":"v1alpha1","served":true,"storage":true,"subresources":{"status":{}},
				"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}}`)

		t.Log(test.kind, "with a field that this Keelson would drop")
		w.awaitStored(stored, `{"spec":{"added":"yes"}}`, "{.spec.added}")
		refused(`unknown field "added"`)
		stored.Patch(`{"spec":{"added":null}}`)

		t.Log(test.kind, "with a status of a later format")
		annotation(stored, "keelson.dev/format").set("2")
		stored.Patch(`{"status":{"added":"yes"}}`, "status")
		refused(saysLater)
		if test.kind == "AddonSet" {
			w.Fails(resume("AddonSet/apps"), saysLater)
			stored.Expect("{.status.added} "+keelsontest.Condition("Stalled", "status"), "yes True")
		}
		annotation(stored, "keelson.dev/format").set("")

		t.Log(test.kind, "with content of a later format")
		for _, chunk := range must.Get(content.Chunks(content.Key(test.kind, test.name), []byte(laterRecord), 1<<10)) {
			must.Get(w.Cluster.Client.CoreV1().Secrets(chunk.Namespace).Create(t.Context(), chunk, metav1.CreateOptions{}))
		}
		stored.Patch(fmt.Sprintf(test.revision, content.Digest([]byte(laterRecord))))
		refused(saysLater)
	}
	set := w.Object(keelsonAPI, "AddonSet", "apps")
	set.Delete()
	w.Fails(resume("AddonSet/apps"), saysLater)
	set.UID()
	w.configMap("set-extra").UID()
}

// awaitStored repeats a patch until the API server, which takes up a new schema a moment later, keeps its field.
func (w *world) awaitStored(o keelsontest.Object, patch, field string) {
	sandboxtest.Eventually(w.T, func() error {
		o.Patch(patch)
		if o.Field(field) == "" {
			return fmt.Errorf("%s drops %s", o, field)
		}
		return nil
	})
}
