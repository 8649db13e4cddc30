package openshift

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func (w *world) container(name string) corev1.Container {
	return (&planner{Facts: &w.Facts}).storedContainers(podRef, podKey)[name]
}

func TestRequiredConfig(t *testing.T) {
	for observed, missing := range map[string]string{
		required: "",
		"":       "extendedArguments.cluster-name",
		"{extendedArguments: {cluster-name: null, feature-gates: [A]}, featureGates: [A]}": "extendedArguments.cluster-name",
		"{extendedArguments: {cluster-name: [a], feature-gates: []}, featureGates: [A]}":   "extendedArguments.feature-gates",
		"{extendedArguments: {cluster-name: [a], feature-gates: [A]}, featureGates: ''}":   "featureGates",
	} {
		w := newWorld(t)
		w.configure(observed, required) // Overrides do not count.
		got := strings.Join(fault.Field(CheckRequired(w.spec)), ".")
		w.expect("what "+observed+" lacks", strings.TrimPrefix(got, "spec.observedConfig."), missing)
	}
}

func TestAFailedStepStopsNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		spoil  func(*world)
		failed []object.Ref
	}{
		"nothing":                 {func(*world) {}, nil},
		"a bad flag":              {func(w *world) { w.configure(required, "extendedArguments: {a: x}") }, []object.Ref{configRef, podRef}},
		"a bad policy setting":    {func(w *world) { w.configure(required, "servingInfo: {bindAddress: 1}") }, []object.Ref{policyConfigRef}},
		"a bad proxy":             {func(w *world) { w.configure(required+"targetconfigcontroller: {proxy: {A: 1}}", "") }, []object.Ref{podRef}},
		"no tools image":          {func(w *world) { delete(w.env, "TOOLS_IMAGE") }, []object.Ref{recyclerRef}},
		"no image":                {func(w *world) { delete(w.env, "IMAGE") }, []object.Ref{podRef}},
		"a malformed server CA":   {func(w *world) { w.put(ingressCARef, "data: {ca-bundle.crt: x}") }, []object.Ref{accountCARef}},
		"no recovery token":       {func(w *world) { w.put(recoveryTokenRef, "data: {token: null}") }, []object.Ref{recoveryClientRef}},
		"no CA beside the token":  {func(w *world) { w.put(recoveryTokenRef, "data: {ca.crt: null}") }, []object.Ref{recoveryClientRef}},
		"another account's token": {func(w *world) { w.put(recoveryClientRef, "metadata: {uid: u2}") }, []object.Ref{recoveryClientRef}},
		"no internal address":     {func(w *world) { w.put(Infrastructure, "status: null") }, []object.Ref{kubeconfigRef}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.putPair(SourceSigner, newSigner("S1", -day, day))
			c.spoil(w)
			w.expectFailures(w.settle(), c.failed...)
			for _, ref := range []object.Ref{configRef, policyConfigRef, recyclerRef, signerCARef, controllerCARef, TargetSigner, accountCARef, kubeconfigRef, podRef, trustedCARef} {
				w.expect("whether there is "+ref.String(), w.Objects[ref] != nil, !slices.Contains(c.failed, ref))
			}
		})
	}
}

func TestThePodKeepsTheStoredFlagsWhileTheSpecIsBad(t *testing.T) {
	w := newWorld(t)
	w.configure(required, "extendedArguments: {kube-api-qps: ['50']}")
	w.settle()
	w.configure(required, "extendedArguments: {kube-api-qps: [60]}")
	w.spec.ForceRedeploymentReason = "again"
	w.expectFailures(w.settle(), configRef)
	w.expect("whether the old flag is kept", slices.Contains(w.container(component).Args, "--kube-api-qps=50"), true)
	w.expect("the reason", w.text(podRef, "forceRedeploymentReason"), "again")
}

func TestThePod(t *testing.T) {
	w := newWorld(t)
	w.configure(required+`servingInfo: {cipherSuites: [Z, A], minTLSVersion: VersionTLS13}
targetconfigcontroller: {proxy: {NO_PROXY: .local, HTTP_PROXY: observed}}`,
		`{extendedArguments: {tls-min-version: [VersionTLS10], cert-dir: []}, servingInfo: {minTLSVersion: VersionTLS10}, targetconfigcontroller: {proxy: {HTTP_PROXY: other}}}`)
	w.spec.LogLevel = "Debug"
	w.settle()
	args := w.container(component).Args
	w.expect("the first flags", strings.Join(args[6:8], " "), "-v=4 --allocate-node-cidrs=false")
	w.expect("the last flags", strings.Join(args[len(args)-2:], " "), "--tls-cipher-suites=Z,A --tls-min-version=VersionTLS13")
	w.expect("whether the configured flags are sorted", slices.IsSorted(args[7:len(args)-2]), true)
	w.expect("whether a removed flag is there", strings.Contains(strings.Join(args, " "), "--cert-dir"), false)
	for name, image := range map[string]string{component: "kcm", policyContainer: "policy", syncerContainer: "operator", recoveryContainer: "operator"} {
		c := w.container(name)
		w.expect("the image of "+name, c.Image, image)
		w.expect("whether "+name+" has -v", slices.Contains(c.Args, "-v=4"), name != syncerContainer)
		var env string
		for _, v := range c.Env[len(c.Env)-3:] {
			env += v.Name + "=" + v.Value + " "
		}
		w.expect("the environment of "+name, env, "HTTP_PROXY=observed NO_PROXY=.local OPENSHIFT_USE_VULNERABLE_LEGACY_SERVICE_CA_CRT=true ")
	}
	w.expect("the version", valueOf(w.container(recoveryContainer).Env, versionVariable), "4.20")
	w.expect("the server", must.Get(clientcmd.Load([]byte(w.text(kubeconfigRef, "kubeconfig")))).Clusters["lb-int"].Server, "https://api-int.example.test:6443")
	w.expect("whether the policy controller signs its own certificate", strings.Contains(w.text(policyConfigRef, configKey), `"certFile":""`), true)

	w.put(servingCertRef, "{}")
	w.spec.UseMoreSecureServiceCA = true
	w.settle()
	w.expect("the flags after -v", strings.Join(w.container(component).Args[7:9], " "), "--tls-cert-file="+servingCert+" --tls-private-key-file="+servingKey)
	w.expect("whether the policy controller has the certificate", strings.Contains(w.text(policyConfigRef, configKey), servingCert), true)
	w.expect("whether the legacy CA is used", strings.Contains(w.text(podRef, podKey), "VULNERABLE"), false)
}

func TestTheScriptHandsArgumentsOnAsText(t *testing.T) {
	if _, err := os.Stat("/bin/bash"); err != nil {
		t.Skip(err)
	}
	w, bin := newWorld(t), t.TempDir()
	const value = "a b; echo `date` \"$HOME\" *"
	w.configure(required, "extendedArguments: {zz: ['"+value+"']}")
	w.settle()
	for name, script := range map[string]string{"ss": "", "hyperkube": `printf '%s\n' "$@"`} {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	c := w.container(component)
	cmd := exec.Command(c.Command[0], slices.Concat(c.Command[1:], c.Args)...)
	cmd.Env = []string{"PATH=" + bin}
	w.expect("what the program gets", string(must.Get(cmd.Output())), component+"\n"+strings.Join(c.Args, "\n")+"\n")
	w.expect("the last argument", c.Args[len(c.Args)-1], "--zz="+value)
}
