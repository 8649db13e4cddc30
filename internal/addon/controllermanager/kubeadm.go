package controllermanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/version"
)

var (
	leaseRef     = object.NewRef(schema.GroupKind{Group: coordinationv1.GroupName, Kind: "Lease"}, kubeadm.Namespace, kubeadm.ControllerManager)
	endpointsRef = object.NewRef(schema.GroupKind{Group: discoveryv1.GroupName, Kind: "EndpointSlice"}, metav1.NamespaceDefault, "kubernetes")
	operatorRef  = object.NewRef(object.Deployment, keelsonv1.SystemNamespace, "keelson")
)

// kubeadmPolicy stores the ledger before the pod that it orders, and only against the state that was read.
func kubeadmPolicy(ref object.Ref, _, _ *object.Object) addon.ObjectPolicy {
	switch {
	case ref.GroupKind() == object.Pod:
		return addon.ObjectPolicy{Stage: 2}
	case ref == kubeadm.LedgerRef, ref == kubeadm.SignerRef, ref == kubeadm.KubeadmConfigRef:
		return addon.ObjectPolicy{Stage: 1, Ownership: addon.Shared}
	}
	return addon.ObjectPolicy{Stage: 1}
}

func (b *build) kubeadm(ctx context.Context) error {
	set, memo := b.unit.Objects(), &kubeadmMemo{}
	set.Policy, set.Prune.Mode, b.unit.Memo = kubeadmPolicy, addon.PruneLast, memo
	if b.stored != nil {
		var err error
		if set.Inventory, err = addon.AnnotatedInventory(b.stored); err != nil {
			return err
		}
		set.Owner.Controller = &metav1.OwnerReference{
			APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: b.stored.Name, UID: b.stored.UID, Controller: ptr.To(true),
		}
	}
	facts, err := b.observe(ctx)
	if err != nil {
		return err
	}
	image, err := b.installerImage(ctx)
	if err != nil {
		return err
	}
	want := kubeadm.Want(b.spec, b.object.Annotations, image, len(facts.Nodes))
	if want.Invalid != nil && b.manifest() {
		return want.Invalid
	}
	step, err := kubeadm.Plan(want, facts, b.now)
	if err != nil {
		return err
	}
	objects, err := freeze(step.Objects())
	if err != nil {
		return err
	}
	b.install(objects)
	b.wakeAt(step.WakeAt)
	b.warn(step.Warnings)
	if b.connected() {
		b.warn(kubeadm.Warnings(b.spec))
	} else {
		b.warn(b.spec.PortableWarnings())
	}

	set.Unfinished = step.Unfinished
	if step.Ledger.String() != facts.Ledger && !fault.IsWait(step.Unfinished) {
		// A last word is given only from a stored ledger, so that a command does not end before it is.
		set.Unfinished = fault.Waitf("records its progress")
	}
	*memo = kubeadmMemo{step: step, facts: facts, invalid: want.Invalid}
	return nil
}

func (b *build) connected() bool {
	return b.env.HasCluster()
}

// installerImage is the one to use where the annotation names none: the installed operator's, or else
// the name under which this version builds its image.
func (b *build) installerImage(ctx context.Context) (string, error) {
	if b.object.Annotations[openshiftv1.InstallerImageAnnotation] != "" {
		return "", nil
	}
	operator, err := get[appsv1.Deployment](ctx, b.env.Get, operatorRef)
	if operator != nil && len(operator.Spec.Template.Spec.Containers) > 0 {
		return operator.Spec.Template.Spec.Containers[0].Image, err
	}
	// A name without a registry would be pulled from a public one, and run as root on the control plane.
	image := "localhost/keelson:" + version.Get().Tag()
	if b.connected() {
		b.warn([]kcm.Warning{{Text: fmt.Sprintf("the control-plane nodes must already have the image %s; to use another, run keelson install or set the annotation %s",
			image, openshiftv1.InstallerImageAnnotation)}})
	}
	return image, err
}

func (b *build) observe(ctx context.Context) (*kubeadm.Facts, error) {
	facts := &kubeadm.Facts{Status: statusOf(b.stored).KubeControllerManagerStatus, Preview: b.preview()}
	var errs [7]error
	var ledger, config *corev1.ConfigMap
	var lease *coordinationv1.Lease
	pods := func(selector string) cluster.Query {
		return cluster.Query{Kind: object.Pod, Namespace: kubeadm.Namespace, Labels: selector}
	}
	ledger, errs[0] = get[corev1.ConfigMap](ctx, b.env.Get, kubeadm.LedgerRef)
	facts.Signer, errs[1] = get[corev1.Secret](ctx, b.env.Get, kubeadm.SignerRef)
	facts.Nodes, errs[2] = list[corev1.Node](ctx, b.env, cluster.Query{Kind: object.Node, Labels: kubeadm.ControlPlaneLabel})
	facts.Mirrors, errs[3] = list[corev1.Pod](ctx, b.env, pods(fmt.Sprintf("component in (%s,%s)", kubeadm.APIServer, kubeadm.ControllerManager)))
	facts.Installers, errs[4] = list[corev1.Pod](ctx, b.env, pods(kubeadm.InstallerLabel+"="+kubeadm.InstallerName))
	// The lease is renewed every few seconds, and matters only when the next node is picked.
	lease, errs[5] = get[coordinationv1.Lease](ctx, b.env.Peek, leaseRef)
	config, errs[6] = get[corev1.ConfigMap](ctx, b.env.Get, kubeadm.KubeadmConfigRef)
	if config != nil {
		facts.ClusterConfiguration = config.Data[kubeadm.ClusterConfigurationKey]
	}
	if ledger != nil {
		// A ConfigMap without the key must not pass for no ledger.
		facts.Ledger = cmp.Or(ledger.Data[kubeadm.LedgerKey], "{}")
	}
	if lease != nil {
		facts.Leader = ptr.Deref(lease.Spec.HolderIdentity, "")
	}
	if err := errors.Join(errs[:]...); err != nil || facts.Signer == nil {
		return facts, err
	}

	endpoints, err := get[discoveryv1.EndpointSlice](ctx, b.env.Get, endpointsRef)
	if endpoints != nil {
		facts.APIServers = len(endpoints.Endpoints)
	}
	return facts, err
}

// get returns nil for an object that does not exist.
func get[T any](ctx context.Context, read func(context.Context, object.Ref) (*object.Object, error), ref object.Ref) (*T, error) {
	o, err := read(ctx, ref)
	if o == nil {
		return nil, err
	}
	typed := new(T)
	return typed, o.Decode(typed)
}

func list[T any](ctx context.Context, env addon.Env, query cluster.Query) ([]T, error) {
	found, err := env.List(ctx, query)
	typed := make([]T, len(found))
	for i, o := range found {
		err = errors.Join(err, o.Decode(&typed[i]))
	}
	return typed, err
}
