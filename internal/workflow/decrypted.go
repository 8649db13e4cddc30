package workflow

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/secret"
)

// decryptedWriter writes the objects that apply has decrypted, since their set does not hold them.
type decryptedWriter struct {
	cluster *cluster.Cluster
	folder  *preflight.Folder
	set     object.Ref
	noWait  bool
	pending []*object.Object
	// next is when an object that had to wait is tried again.
	next time.Time
}

// write writes what is free to go, and reports whether all is written.
func (w *decryptedWriter) write(ctx context.Context, rows []engine.Row) (done bool, err error) {
	row := find(rows, w.set)
	if len(w.pending) == 0 || row == nil || row.Object == nil || row.Object.Annotations[keelsonv1.AnnotationSuspend] == "true" {
		return true, nil
	}
	if row.Set == nil || time.Now().Before(w.next) {
		return false, nil
	}
	w.pending = slices.DeleteFunc(w.pending, func(o *object.Object) bool {
		// Only what is in the inventory can be pruned later.
		if err != nil || !slices.Contains(row.Set.Inventory, o.Ref()) || !w.dependenciesMet(o.Ref(), rows) {
			return false
		}
		refusal := w.writeOne(ctx, o)
		if refusal != nil && fault.IsStall(refusal) && !apierrors.IsNotFound(refusal) {
			err = fmt.Errorf("%s: %s", o.Ref(), fault.Redact(refusal.Error(), secret.Texts(o), secret.Public(o)...))
		} else if refusal != nil {
			w.next = time.Now().Add(time.Second / 4) // The set's status tells of a missing namespace or kind.
		}
		return refusal == nil
	})
	return len(w.pending) == 0, err
}

// dependenciesMet holds back a plain object. An add-on does its own waiting.
func (w *decryptedWriter) dependenciesMet(ref object.Ref, rows []engine.Row) bool {
	node, _ := w.folder.Graph.Node(ref)
	for _, dependency := range node.DependsOn {
		on, err := w.folder.Graph.Resolve(ref, dependency)
		for _, row := range rows {
			unready := row.Ref == on && !row.Ready && (!w.noWait || !row.Applied)
			if row.Set != nil {
				unready = unready || slices.ContainsFunc(row.Set.Members, func(m addon.Member) bool { return m.Ref == on && !m.Ready && (!w.noWait || !m.Applied) })
			}
			if err == nil && unready && !node.Addon {
				return false
			}
		}
	}
	return true
}

func (w *decryptedWriter) writeOne(ctx context.Context, o *object.Object) error {
	owner := apply.SetOwner(w.set)
	applier, desired := apply.Applier{Cluster: w.cluster, Owner: owner}, owner.WithMetadata(apply.WithDigest(o, o.Namespace))
	live, err := w.cluster.Fetch(ctx, o.Ref(), o.Version())
	if err != nil {
		return err
	}
	if live != nil {
		other := apply.OwnerOf(live)
		if other != "" && !strings.HasPrefix(other, w.set.GroupKind().String()+"/") {
			return fault.Stallf("it belongs to %s; remove it from there first", other)
		}
		if !apply.Differs(desired, object.FromUnstructured(live)) {
			return nil
		}
	}
	_, err = applier.Sync(ctx, desired)
	return err
}
