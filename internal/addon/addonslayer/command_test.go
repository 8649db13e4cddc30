package addonslayer_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func whyOnHold(w *world) {
	w.begin(files{"one/all.yaml": release("app"), "two/all.yaml": release("shop")}, layer("one"), layer("two", after("one")))
	w.awaitDeployed("one", "two")
	expect := func(name string, texts ...string) {
		w.T.Helper()
		result := w.Run("why", name)
		for _, text := range texts {
			if !strings.Contains(result.Stdout, w.Expand(text)) {
				w.T.Fatalf("why %s does not say %q: %s", name, text, result)
			}
		}
	}
	w.layer("one").Patch(`{"spec":{"hold":true}}`)
	w.awaitState("two", "ApplyPending", "whose state is Hold")
	w.release("app").Patch(`{"spec":{"values":{"message":"waiting"}}}`)
	for _, name := range []string{"NAMESPACE-one", "NAMESPACE-two", "NAMESPACE/app"} {
		expect(name, "on hold", `kubectl patch addonslayer NAMESPACE-one --type merge --patch '{"spec":{"hold":false}}'`)
	}

	w.layer("one").Patch(`{"spec":{"hold":false}}`)
	w.awaitDeployed("one", "two")
	w.OK("suspend", "NAMESPACE-one")
	w.awaitState("one", "Hold", "")
	expect("NAMESPACE-one", "Run: keelson resume NAMESPACE-one")
	w.OK("resume", "NAMESPACE-one")
	w.awaitDeployed("one", "two")
}

// TestStillness has a layer in each state that can last. A new process finds nothing to write.
func TestStillness(t *testing.T) {
	w := newWorld(t)
	operator := w.Operator()
	w.begin(files{
		"deployed/kustomization.yaml": "resources: [all.yaml]", "deployed/all.yaml": release("app") + configMap("plain", ""),
		"held/all.yaml": release("first"), "waiting/all.yaml": release("second"),
	}, layer("deployed"), layer("held", "hold: true"), layer("waiting", after("held")), layer("failed"))
	w.awaitDeployed("deployed")
	w.awaitState("failed", "Failed", "has no folder")
	w.awaitState("waiting", "ApplyPending", "whose state is Hold")
	w.layer("waiting").Await(resources, "second NotDeployed;")
	operator.Interrupt()

	w.ExpectNoWrites(func() {
		operator = w.Operator()
		for _, line := range []string{`NAMESPACE-deployed message="2 objects"`, "NAMESPACE-waiting message", "NAMESPACE-held message", "NAMESPACE-failed message"} {
			operator.AwaitOutput(t, w.Expand(line))
		}
		operator.Interrupt()
	})
}

// TestExample applies examples/layers from the folder, as its README does, and removes it again.
func TestExample(t *testing.T) {
	e := keelsontest.New(t)
	if err := os.CopyFS(e.Dir, os.DirFS("../../../examples/layers")); err != nil {
		t.Fatal(err)
	}
	apply := []string{"apply", "-f", "cluster", "--source", "platform=.", "--strict", "--timeout", "2m"}
	e.OK(apply...)
	names := []string{"bootstrap", "base", "apps"}
	for _, name := range names {
		e.Object(layerAPI, "AddonsLayer", name).Expect(state, "Deployed")
	}
	const identity = "{.metadata.uid} {.status.history[*].version}"
	moving := e.Object(helmAPI, "HelmRelease", "platform/dashboard")
	before := moving.UID() + " 1"
	e.Write("layers/apps/dashboard.yaml", readFile(t, filepath.Join(e.Dir, "layers/bootstrap/dashboard.yaml")))
	e.Remove("layers/bootstrap/dashboard.yaml")
	// Depending on it from the earlier layer is no cycle, since it is installed.
	e.Write("layers/bootstrap/dns.yaml", readFile(t, filepath.Join(e.Dir, "layers/bootstrap/dns.yaml"))+"  dependsOn: [{name: dashboard}]\n")
	e.OK(apply...)
	moving.Expect(belongsTo+" "+identity, "apps apps "+before)

	for _, name := range names {
		e.Object(layerAPI, "AddonsLayer", name).Patch(`{"spec":{"interval":"0s"}}`)
	}
	e.OK("delete", "-f", "cluster", "--timeout", "2m")
	moving.ExpectAbsent()
}

func kraansMetrics(w *world, address string) {
	w.begin(files{"one/.gitkeep": ""}, layer("one"), layer("wrong"))
	w.awaitDeployed("one")
	w.awaitState("wrong", "Failed", "")
	sandboxtest.Eventually(w.T, func() error {
		response, err := http.Get("http://" + address + "/metrics") //nolint:noctx // On loopback.
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		for _, series := range []string{
			`reconcile_condition{kind="AddonsLayer.kraan.io",name="",namespace="NAMESPACE-one",status="True",type="Deployed"} 1`,
			`reconcile_condition{kind="AddonsLayer.kraan.io",name="",namespace="NAMESPACE-one",status="True",type="Failed"} 0`,
			`reconcile_condition{kind="AddonsLayer.kraan.io",name="",namespace="NAMESPACE-wrong",status="True",type="Failed"} 1`,
			`reconcile_duration_seconds_bucket{kind="AddonsLayer.kraan.io",name="",namespace="NAMESPACE-one",le="10"}`,
		} {
			if !strings.Contains(string(text), w.Expand(series)) {
				return errors.Join(err, errors.New("there is no series "+series))
			}
		}
		return nil
	})
}
