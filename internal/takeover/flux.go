package takeover

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cloud"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/notify"
)

func lockdownFlags(s settings) (flags []string) {
	if s.SwitchedOn("no-cross-namespace-refs") {
		flags = append(flags, "--no-cross-namespace-refs=true")
	}
	return append(flags, carry(s, "default-service-account", "default-service-account")...)
}

// eventFlags leaves out the address that Keelson finds by itself.
func eventFlags(s settings) []string {
	if address := s.Flag("events-addr"); address != "" && !notify.IsDefaultAddress(address) {
		return []string{"--events-addr=" + fault.HideLogins(address)}
	}
	return nil
}

// carry gives Keelson's flag the value of the controller's, if that has one.
func carry(s settings, theirs, ours string) []string {
	if value := s.Flag(theirs); value != "" {
		return []string{"--" + ours + "=" + value}
	}
	return nil
}

func sourceFlags(s settings) []string {
	return append(eventFlags(s), carry(s, "default-service-account", "default-source-service-account")...)
}

// applierFlags are those that helm-controller and kustomize-controller share.
func applierFlags(s settings) []string {
	const kubeconfigAccount = "default-kubeconfig-service-account"
	return slices.Concat(lockdownFlags(s), eventFlags(s), carry(s, kubeconfigAccount, kubeconfigAccount))
}

func helmFlags(s settings) []string {
	flags := applierFlags(s)
	if s.OlderThan("1.5") || s.Gate("UseHelm3Defaults", false) {
		flags = append(flags, "--helm3-defaults=true")
	}
	return flags
}

func kustomizeFlags(s settings) []string {
	const decryptionAccount = "default-decryption-service-account"
	flags := append(applierFlags(s), carry(s, decryptionAccount, decryptionAccount)...)
	if flux.AllowsUndefined(s.Settings) {
		flags = append(flags, "--allow-undefined-variables=true")
	}
	if s.SwitchedOn("no-remote-bases") {
		flags = append(flags, "--no-remote-bases=true")
	}
	for _, flag := range []string{"sops-age-secret", "sops-vault-configmap"} {
		if name := s.Flag(flag); name != "" {
			flags = append(flags, "--"+flag+"="+s.runtimeNamespace()+"/"+name)
		}
	}
	return flags
}

// remainingReader names a controller that goes on and needs c, or returns "". Keelson serves no artifacts over HTTP.
func (t *Takeover) remainingReader(c *controller) string {
	for _, reader := range []*controller{kraanController, kustomizeController, sourceWatcher, helmController} {
		needs := c == sourceController || (c == sourceWatcher && reader == kustomizeController)
		if needs && t.remains(reader) {
			return reader.name
		}
	}
	return ""
}

// restorerOf returns a controller that goes on and applies the workload, or nil.
func (t *Takeover) restorerOf(w *Workload) *controller {
	switch labels := w.deployment.Labels; {
	case labels["kustomize.toolkit.fluxcd.io/name"] != "" && t.remains(kustomizeController):
		return kustomizeController
	case labels["app.kubernetes.io/managed-by"] == fluxOperator.name && t.remains(fluxOperator):
		return fluxOperator
	}
	return nil
}

func (t *Takeover) inspectFlux(ctx context.Context) error {
	if at := slices.IndexFunc(t.Workloads, func(w *Workload) bool { return w.settings.Flag("events-addr") != "" }); at >= 0 {
		t.note("Keelson's operator will send the events for Alerts to %s; without an operator none are sent", fault.HideLogins(t.Workloads[at].settings.Flag("events-addr")))
	}
	t.noteCloudIdentities(ctx)
	if slices.Contains(t.APIs, sourceController.api) {
		if err := t.noteUnserved(ctx, flux.UnservedSourceKinds().GroupKinds()...); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(t.Workloads, func(w *Workload) bool { return w.controller == fluxOperator }) {
		t.note("never delete the FluxInstance while the Flux Operator runs: that can uninstall Flux, with its CRDs")
	}
	return nil
}

// noteCloudIdentities tells of the controllers' accounts that a cloud trusts, which only a person can have it do for Keelson's.
func (t *Takeover) noteCloudIdentities(ctx context.Context) {
	for _, w := range t.Workloads {
		name := cmp.Or(w.deployment.Spec.Template.Spec.ServiceAccountName, "default")
		account, err := t.cluster.Typed.CoreV1().ServiceAccounts(w.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil && cloud.Annotations(account.Annotations) != nil {
			t.note("ServiceAccount %s/%s has a cloud identity, which Keelson does not inherit; give Keelson's ServiceAccount one with the chart's serviceAccount.annotations", w.Namespace, name)
		}
	}
}

// noteUnserved tells of the objects that the original looked after and Keelson will not.
func (t *Takeover) noteUnserved(ctx context.Context, kinds ...schema.GroupKind) error {
	for _, kind := range kinds {
		found, err := t.list(ctx, kind)
		if err != nil {
			return err
		}
		for _, o := range found {
			t.note("Keelson does not reconcile %s; the objects that it created stay, unmanaged", o.Ref())
		}
	}
	return nil
}
