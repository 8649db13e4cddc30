package installation

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/pki"
)

// reader is the part of addon.Env that the inputs are read through.
type reader interface {
	Get(ctx context.Context, ref object.Ref) (*object.Object, error)
	Live(ctx context.Context, ref object.Ref) (*object.Object, error)
	List(ctx context.Context, query cluster.Query) ([]*object.Object, error)
}

// viewReader reads the cluster alone.
type viewReader struct{ *cluster.View }

func (v viewReader) Live(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return v.Get(ctx, ref)
}

// readInstallations returns o with the identity and status of stored, and the overlay if there is one.
func readInstallations(ctx context.Context, env addon.Env, o, stored *object.Object) (installation, overlay *operatorv1.Installation, err error) {
	if installation, err = decode(o); err != nil {
		return nil, nil, err
	}
	installation.UID, installation.Status = stored.UID, statusOf(stored)
	found, err := env.Get(ctx, object.NewRef(kind.GroupKind(), "", operatorv1.OverlayName))
	if found != nil && !found.Deleting() {
		overlay, err = decode(found)
	}
	return installation, overlay, err
}

func decode(o *object.Object) (*operatorv1.Installation, error) {
	spec, err := specOf[operatorv1.InstallationSpec](o)
	return &operatorv1.Installation{ObjectMeta: o.ObjectMeta, Spec: spec}, err
}

// specOf can fail for a stored object too, since some fields have open schemas.
func specOf[S any](o *object.Object) (S, error) {
	var content struct {
		Spec S `json:"spec"`
	}
	if err := o.Decode(&content); err != nil {
		return content.Spec, invalid(err)
	}
	return content.Spec, nil
}

// statusOf reads the status whatever the state of the spec.
func statusOf(o *object.Object) operatorv1.InstallationStatus {
	var content struct {
		Status operatorv1.InstallationStatus `json:"status"`
	}
	_ = o.Decode(&content) // What cannot be read is written afresh.
	return content.Status
}

// inputsOf lists what an Installation or a companion reads.
type inputsOf func(facts *calico.Facts, installation, overlay *operatorv1.Installation) []calico.Input

func observe(ctx context.Context, env addon.Env, installation, overlay *operatorv1.Installation, inputs inputsOf) (*calico.Facts, error) {
	home, err := findHome(ctx, env)
	facts := &calico.Facts{Offline: !env.HasCluster(), OperatorNamespace: home}
	apis := env.APIs()
	if server, err := version.ParseGeneric(apis.Version.GitVersion); err == nil {
		facts.KubernetesMinor = int(server.Minor())
	}
	for _, resource := range apis.Preferred() {
		facts.Kinds = append(facts.Kinds, schema.GroupKind{Group: resource.Group, Kind: resource.Kind})
	}
	if err == nil {
		err = read(ctx, env, facts, inputs(facts, installation, overlay))
	}
	if err != nil {
		return nil, fault.WithReason(string(operatorv1.ResourceReadError), err)
	}
	return facts, nil
}

// findHome returns the namespace in which a running Calico's keys are kept, or "" for the usual one.
func findHome(ctx context.Context, from reader) (string, error) {
	var annotations []map[string]string
	bundle, err := from.Live(ctx, object.NewRef(object.ConfigMap, calico.Namespace, calico.BundleName))
	if bundle != nil {
		annotations = append(annotations, bundle.Annotations)
	}
	node, nodeErr := from.Live(ctx, nodeRef)
	var workload struct {
		Spec struct {
			Template metav1.PartialObjectMetadata `json:"template"`
		} `json:"spec"`
	}
	if node != nil && node.Decode(&workload) == nil {
		annotations = append(annotations, workload.Spec.Template.Annotations)
	}
	home := ""
	for _, candidate := range annotations {
		home = cmp.Or(home, calico.OperatorNamespaceOf(candidate))
	}
	if home == calico.Namespace {
		return "", fault.Stallf("tigera-operator keeps its keys in %s itself, where Keelson cannot take them over", home)
	}
	return home, cmp.Or(err, nodeErr)
}

func read(ctx context.Context, from reader, facts *calico.Facts, inputs []calico.Input) error {
	for _, input := range inputs {
		var found []*object.Object
		var err error
		switch kind := input.Kind.GroupKind(); {
		case kind == object.Node:
			err = readNodes(ctx, from, facts)
		case input.Name == "":
			found, err = from.List(ctx, cluster.Query{Kind: kind, Namespace: input.Namespace, Labels: labels.Set(input.Labels).String()})
		default:
			get := from.Get
			if input.Live {
				get = from.Live
			}
			var o *object.Object
			if o, err = get(ctx, object.NewRef(kind, input.Namespace, input.Name)); o != nil {
				found = append(found, o)
			}
		}
		if err != nil {
			return err
		}
		for _, o := range found {
			if err := facts.Add(o.ToUnstructured()); err != nil {
				return fault.Stall(err)
			}
		}
	}
	return nil
}

// readNodes holds only the metadata of most nodes, since whole ones are large. The spec is needed of
// those that are cordoned, and of any one for the provider's ID.
func readNodes(ctx context.Context, from reader, facts *calico.Facts) error {
	all, err := from.List(ctx, cluster.Query{Kind: object.Node, MetadataOnly: true})
	if len(all) == 0 {
		return err
	}
	facts.Nodes = make(calico.Objects[corev1.Node], len(all))
	for _, o := range all {
		facts.Nodes[types.NamespacedName{Name: o.Name}] = &corev1.Node{ObjectMeta: o.ObjectMeta}
	}
	for _, query := range []cluster.Query{{Kind: object.Node, Fields: "spec.unschedulable=true"}, {Kind: object.Node, Name: all[0].Name}} {
		whole, err := from.List(ctx, query)
		if err != nil {
			return err
		}
		for _, o := range whole {
			if node := facts.Nodes.Get("", o.Name); node != nil {
				var decoded corev1.Node
				if err := o.Decode(&decoded); err != nil {
					return err
				}
				node.Spec = decoded.Spec
			}
		}
	}
	return nil
}

var _ addon.CertificateKeeper = (*Frontend)(nil)

// Certificates lists those of Typha and Felix.
func (*Frontend) Certificates(ctx context.Context, view *cluster.View) ([]pki.Info, error) {
	return listCertificates(ctx, view, "")
}

func listCertificates(ctx context.Context, view *cluster.View, of calico.Companion) ([]pki.Info, error) {
	home, err := findHome(ctx, viewReader{view})
	facts := &calico.Facts{OperatorNamespace: home}
	if err == nil {
		err = read(ctx, viewReader{view}, facts, facts.CertificateInputs())
	}
	if err != nil {
		return nil, fmt.Errorf("read Calico's certificates: %w", err)
	}
	return calico.ListCertificates(facts, of), nil
}
