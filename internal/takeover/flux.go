package takeover

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/notify"
)

func lockdownFlags(s settings) (flags []string) {
	if s.SwitchedOn("no-cross-namespace-refs") {
		flags = append(flags, "--no-cross-namespace-refs=true")
	}
	if account := s.Flag("default-service-account"); account != "" {
		flags = append(flags, "--default-service-account="+account)
	}
	return flags
}

// eventFlags leaves out the address that Keelson finds by itself.
func eventFlags(s settings) []string {
	if address := s.Flag("events-addr"); address != "" && !notify.IsDefaultAddress(address) {
		return []string{"--events-addr=" + fault.HideLogins(address)}
	}
	return nil
}

func helmFlags(s settings) []string {
	flags := append(lockdownFlags(s), eventFlags(s)...)
	if s.OlderThan("1.5") || s.Gate("UseHelm3Defaults", false) {
		flags = append(flags, "--helm3-defaults=true")
	}
	return flags
}

func kustomizeFlags(s settings) []string {
	flags := append(lockdownFlags(s), eventFlags(s)...)
	if flux.AllowsUndefined(s.Settings) {
		flags = append(flags, "--allow-undefined-variables=true")
	}
	if s.SwitchedOn("no-remote-bases") {
		flags = append(flags, "--no-remote-bases=true")
	}
	if secret := s.Flag("sops-age-secret"); secret != "" {
		flags = append(flags, "--sops-age-secret="+s.runtimeNamespace()+"/"+secret)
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

// noteUnserved tells of the objects that the original looked after and Keelson will not.
func (t *Takeover) noteUnserved(ctx context.Context, kinds ...schema.GroupKind) error {
	for _, kind := range kinds {
		found, err := t.list(ctx, kind)
		if err != nil {
			return err
		}
		for _, o := range found {
			t.note("Keelson does not serve %s; what it has made stays, and nothing looks after it", o.Ref())
		}
	}
	return nil
}
