// Package controllermanager is the front end of KubeControllerManager. Package kcm and those under it
// say what is to happen; this one reads the facts for them, and tells the outcome in the API's words.
package controllermanager

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/kcm/openshift"
	"github.com/keelson-dev/keelson/internal/object"
)

var kind = openshiftv1.SchemeGroupVersion.WithKind(openshiftv1.KubeControllerManagerKind)

// Frontend serves the KubeControllerManager.
type Frontend struct{}

// API describes the kind. It has no finalizer: deleting the object leaves the controller manager as it runs.
func (Frontend) API() addon.API {
	return addon.API{
		Name: "controllermanager", Kind: kind,
		Original: addon.Original{
			Name: "kube-controller-manager-operator", Namespaces: []string{"openshift-kube-controller-manager-operator"},
			Leases: []string{"kube-controller-manager-operator-lock"},
			Images: []string{"cluster-kube-controller-manager-operator", "origin-cluster-kube-controller-manager-operator"},
		},
	}
}

// A build is one translation of the object.
type build struct {
	env  addon.Env
	unit *addon.Unit
	now  time.Time
	// object may be a manifest, and stored is nil if the cluster has none yet.
	object, stored *object.Object
	spec           kcm.Spec
}

// Build serves OpenShift's objects where those are, and the static pods of kubeadm anywhere else.
func (Frontend) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	if o.Name != openshiftv1.ClusterName {
		const why = `only the KubeControllerManager named "cluster" is read`
		return &addon.Unit{Ignored: why, Warnings: []addon.Warning{{Field: []string{"metadata", "name"}, Message: why}}}, nil
	}
	b := &build{env: env, now: time.Now(), object: o, unit: &addon.Unit{Content: &addon.ObjectSet{Owner: apply.SetOwner(o.Ref())}}}
	var typed openshiftv1.KubeControllerManager
	if err := o.Decode(&typed); err != nil {
		return b.unit, fault.Stall(err)
	}
	if state := typed.Spec.ManagementState; state == openshiftv1.Unmanaged || state == openshiftv1.Removed {
		return &addon.Unit{Ignored: fmt.Sprintf("is left as it is, because its managementState is %s", state)}, nil
	}
	var err error
	if b.spec, err = kcm.ParseSpec(typed.Spec); err != nil {
		return b.unit, err
	}
	if b.stored, err = env.Stored(ctx); err != nil {
		return b.unit, err
	}
	switch found, err := onOpenShift(ctx, env); {
	case err != nil:
		return b.unit, err
	case found:
		return b.unit, b.openShift(ctx)
	}
	return b.unit, b.kubeadm(ctx)
}

// onOpenShift also knows one whose Infrastructure is missing, so that no installer is ever sent there.
func onOpenShift(ctx context.Context, env addon.Env) (bool, error) {
	found, err := env.Get(ctx, openshift.Infrastructure)
	if found == nil && err == nil && env.APIs().Serves(openshift.Infrastructure.GroupKind().WithVersion("")) {
		found, err = env.Get(ctx, object.NewRef(object.Namespace, "", openshift.TargetNamespace))
	}
	return found != nil, err
}

// manifest reports whether the object has yet to be stored, so that a fault in it can still be refused.
func (b *build) manifest() bool { return b.object.UID == "" }

// preview reports whether nothing will be written from this build.
func (b *build) preview() bool { return b.manifest() || b.env.Observing() }

func (b *build) install(objects []*object.Object) {
	b.unit.Objects().Revision = object.Digest(objects)
	b.unit.Objects().Load = func(context.Context) ([]*object.Object, error) { return objects, nil }
}

func (b *build) wakeAt(when time.Time) {
	if !when.IsZero() {
		// A timer stands still while its machine sleeps.
		b.unit.Recheck = min(when.Sub(b.now), time.Hour)
	}
}

func (b *build) warn(warnings []kcm.Warning) {
	for _, warning := range warnings {
		b.unit.Warnings = append(b.unit.Warnings, addon.Warning{Field: warning.Field, Message: warning.String()})
	}
}

func freeze(typed []runtime.Object) ([]*object.Object, error) {
	objects := make([]*object.Object, len(typed))
	for i, o := range typed {
		var err error
		if objects[i], err = object.FromTyped(o); err != nil {
			return nil, err
		}
	}
	return objects, nil
}
