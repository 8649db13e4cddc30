package kustomization_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
)

func anotherCluster(w *world) {
	const there = "kubeConfig: {secretRef: {name: remote}}"
	remote := &world{Env: keelsontest.On(w.T, sandboxtest.New(w.T))}
	remote.Namespace = w.Namespace
	kubeconfig, err := os.ReadFile(remote.Cluster.Kubeconfig)
	if err != nil {
		w.T.Fatal(err)
	}
	namespace := "apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE}"
	content := files{
		"giver/all.yaml": stream(namespace, configMap("moving", "there"), configMap("twin", "there")),
		"taker/all.yaml": configMap("stays", "there"), "local/all.yaml": configMap("twin", "here"),
	}
	w.begin(content, kustomization("giver", there), kustomization("taker", "kubeConfig: {secretRef: {name: copy}}", "dependsOn: [{name: giver}]"), kustomization("local"))
	w.ks("giver").AwaitContains(message, "waits for Secret NAMESPACE/remote")
	w.Create(document("v1", "Secret", "remote", fmt.Sprintf("stringData: {value: %q}", kubeconfig)))
	w.Create(document("v1", "Secret", "copy", fmt.Sprintf("stringData: {value: %q}", string(kubeconfig)+"# The same cluster.\n")))
	w.awaitReady("giver", "taker", "local")
	w.config("moving").ExpectAbsent()
	w.config("twin").Expect(owner+" "+value, "local here")
	remote.config("twin").Expect(owner+" "+value, "giver there")
	moving, twin := remote.config("moving").UID(), w.config("twin").UID()

	remote.config("stays").Delete()
	remote.config("stays").Await(value, "there")

	// The taker waits for the giver, so the giver is done before the object has a new home.
	content["giver/all.yaml"], content["taker/all.yaml"] = namespace, stream(configMap("stays", "there"), configMap("moving", "there"))
	w.push(content)
	w.awaitReady("giver", "taker", "local")
	remote.config("moving").Await(owner, "taker")
	w.expectUID(remote.config("moving"), moving)
	remote.config("twin").AwaitAbsent()
	w.expectUID(w.config("twin"), twin)

	w.ks("taker").Delete()
	w.ks("taker").AwaitAbsent()
	remote.config("moving").ExpectAbsent()
}

func TestOneSecretHoldsTheDefaultKeys(t *testing.T) {
	w, key := newWorld(t), sopstest.NewKey(t)
	w.Operator("--sops-age-secret", "NAMESPACE/shared")
	encrypted := func(name string) string {
		return key.Object(w.Expand(document("v1", "Secret", name, "stringData: {key: hunter2}")))
	}
	w.begin(files{"app/secret.yaml": encrypted("app"), "own/secret.yaml": encrypted("own")},
		kustomization("app", "decryption: {provider: sops}"), kustomization("own", decrypts), keySecret(sopstest.NewKey(t)))
	w.awaitFailure("app", "BuildFailed", "waits for Secret NAMESPACE/shared")

	w.Create(strings.Replace(keySecret(key), "name: keys", "name: shared", 1))
	w.awaitReady("app")
	w.Object("v1", "Secret", "app").Expect(value, "aHVudGVyMg==")
	// One that names a Secret gets no key beyond it.
	w.awaitFailure("own", "BuildFailed", "it is encrypted to "+key.Recipient)
}
