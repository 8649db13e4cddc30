package operator

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/keelson-dev/keelson/api/crds"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// annotationRevision marks a CRD as Keelson's own, and holds its crds.Revision.
	annotationRevision = "keelson.dev/schema-revision"
	// annotationDigest is the first release's mark. That release overwrites any CRD that has it with
	// another value, and leaves alone one without it. So an upgrade removes it.
	annotationDigest = "keelson.dev/schema-digest"
)

// crdState says how a CRD in the cluster compares with the one built in.
type crdState int

const (
	crdAbsent crdState = iota
	// crdForeign was installed or replaced by another tool.
	crdForeign
	crdEarlier
	crdCurrent
	crdLater
)

// classifyCRD takes a revision that cannot be read for a later one. live is nil if there is no CRD.
func classifyCRD(live *object.Object, revision int) crdState {
	if live == nil {
		return crdAbsent
	}
	text, numbered := live.Annotations[annotationRevision]
	installed, err := strconv.Atoi(text)
	switch {
	case !numbered && live.Annotations[annotationDigest] == "":
		return crdForeign
	case !numbered:
		return crdEarlier
	case err != nil || installed > revision:
		return crdLater
	case installed < revision:
		return crdEarlier
	}
	return crdCurrent
}

// ensureCRD installs or upgrades the CRD of a kind, and reports whether the kind is one to wait for.
func ensureCRD(ctx context.Context, c *cluster.Cluster, kind schema.GroupVersionKind) (bool, error) {
	crd, ok := crds.For(kind.GroupKind())
	if !ok {
		return false, nil // The kind is another tool's to define.
	}
	ref, revision := object.NewRef(object.CRD, "", crd.Name), crds.Revision(crd)
	view := c.NewView(func() {})
	defer view.Close()
	cached, err := view.Find(ctx, cluster.Query{Kind: object.CRD, MetadataOnly: true}, ref)
	if err != nil {
		return false, err
	}
	state := classifyCRD(cached, revision)
	if state == crdForeign || state == crdCurrent {
		return state == crdCurrent, nil
	}
	// This runs outside the lease, so each write holds only for the CRD as it was just read.
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultBackoff, raced, func() error {
		fetched, err := c.Fetch(ctx, ref, "v1")
		if err != nil {
			return err
		}
		var live *object.Object
		if fetched != nil {
			live = object.FromUnstructured(fetched.DeepCopy())
		}
		state = classifyCRD(live, revision)
		if fetched != nil && apply.DefinedByOthers(fetched) {
			state = crdForeign
		}
		switch state {
		case crdAbsent, crdEarlier:
			return writeCRD(ctx, c, crd, fetched)
		case crdLater:
			return requireServed(live, kind)
		default:
			return nil
		}
	})
	return err == nil && state != crdForeign, err
}

// writeCRD creates a CRD if live is nil, and otherwise updates live.
func writeCRD(ctx context.Context, c *cluster.Cluster, crd *apiextensionsv1.CustomResourceDefinition, live *unstructured.Unstructured) error {
	builtIn, err := object.FromTyped(crd)
	if err != nil {
		return err
	}
	client, err := c.Client(builtIn.Ref(), "v1")
	if err != nil {
		return err
	}
	desired := builtIn.ToUnstructured()
	if live != nil {
		// An unchanged schema is not written again, since another tool may have replaced it meanwhile.
		if live.GetAnnotations()[annotationDigest] != object.Digest(crd.Spec) {
			live.Object["spec"] = desired.Object["spec"]
		}
		desired = live
	}
	annotations := desired.GetAnnotations()
	delete(annotations, annotationDigest)
	annotations[annotationRevision] = strconv.Itoa(crds.Revision(crd))
	desired.SetAnnotations(annotations)
	var written *unstructured.Unstructured
	if live == nil {
		written, err = client.Create(ctx, desired, metav1.CreateOptions{FieldManager: apply.CRDManager})
	} else {
		written, err = client.Update(ctx, desired, metav1.UpdateOptions{FieldManager: apply.CRDManager})
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", builtIn.Ref(), err)
	}
	c.Remember(written)
	return nil
}

// requireServed refuses a later Keelson's CRD that no longer has the version that this one uses.
func requireServed(live *object.Object, kind schema.GroupVersionKind) error {
	definition, _ := live.Definition()
	if slices.Contains(definition.Served, kind.Version) {
		return nil
	}
	return fmt.Errorf("%s was written by a later Keelson, and no longer serves %s; upgrade keelson", live.Ref(), kind.Version)
}
