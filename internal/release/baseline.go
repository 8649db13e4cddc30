package release

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// Baseline holds what a release may have written, by object. An upgrade removes what its own manifests lack of that.
type Baseline struct {
	manifests map[object.Ref]*object.Object
	// uncertain says that a revision has failed, so the live objects may have the values of either.
	uncertain bool
}

func baselineOf(objects []*object.Object) Baseline {
	b := Baseline{manifests: map[object.Ref]*object.Object{}}
	for _, o := range objects {
		b.manifests[o.Ref()] = o
	}
	return b
}

// Of returns an object's manifest, or nil.
func (b Baseline) Of(ref object.Ref) *object.Object { return b.manifests[ref] }

// Baseline returns what an upgrade to next goes on from. Helm takes the deployed revision alone, and so leaves
// the fields that a failed one has added. next may be nil.
func (r *Record) Baseline(ctx context.Context, c *cluster.Cluster, id Identity, next *Rendering) (Baseline, error) {
	b := baselineOf(r.Objects)
	if !r.Deployed() {
		history, err := newStore(ctx, c, id).revisions(id.Name)
		if err != nil {
			return b, fmt.Errorf("read %s: %w", id.Ref(), err)
		}
		b.uncertain = true
		for _, stored := range slices.Backward(history) {
			objects, _ := parseObjects(stored.Manifest, id.Namespace, c.APIs()) // What cannot be read was not written.
			for _, o := range objects {
				b.manifests[o.Ref()] = overlay(o, b.Of(o.Ref()))
			}
			if stored.Info.Status == common.StatusDeployed {
				break
			}
		}
	}
	if next != nil {
		b.spareGeneratedKeys(ctx, next)
	}
	return b, nil
}

// overlay returns a manifest with the fields of a later one, which may be nil.
func overlay(earlier, later *object.Object) *object.Object {
	if later == nil {
		return earlier
	}
	base, _ := earlier.MarshalJSON() // Both were read from JSON.
	patch, _ := later.MarshalJSON()
	merged, err := jsonpatch.MergePatch(base, patch)
	if builtIn, unknown := scheme.Scheme.New(later.GroupVersionKind()); unknown == nil {
		merged, err = strategicpatch.StrategicMergePatch(base, patch, builtIn)
	}
	var both unstructured.Unstructured
	if err != nil || both.UnmarshalJSON(merged) != nil {
		return later
	}
	return object.FromUnstructured(&both)
}

// spareGeneratedKeys takes out of the Secrets the keys of stringData that next lacks only because it is an upgrade, or
// because it has looked them up. Charts generate a password once in that way, and count on Helm leaving it.
func (b Baseline) spareGeneratedKeys(ctx context.Context, next *Rendering) {
	var fresh *Baseline
	for _, o := range next.Objects {
		previous := b.Of(o.Ref())
		if previous == nil || o.Ref().GroupKind() != object.Secret {
			continue
		}
		spared := previous.ToUnstructured()
		had, _ := spared.Object["stringData"].(map[string]any)
		wanted := secretKeys(o)
		for key := range had {
			if _, stays := wanted[key]; stays {
				continue
			}
			if fresh == nil {
				installed, _ := next.renderElsewhere(ctx, 0) // If that cannot be told, the keys stay.
				fresh = new(baselineOf(installed))
			}
			if installed := fresh.Of(o.Ref()); installed == nil || secretKeys(installed)[key] != nil {
				delete(had, key)
			}
		}
		b.manifests[o.Ref()] = object.FromUnstructured(spared)
	}
}

// secretKeys returns a Secret's data as the server will store it.
func secretKeys(manifest *object.Object) map[string]any {
	u := manifest.ToUnstructured()
	object.FoldStringData(u)
	data, _ := u.Object["data"].(map[string]any)
	return data
}

// DroppedSecretKeys lists the keys that a Secret has only from the stringData of the baseline. The server stores
// those under data, so neither method of apply removes them. A key whose value has been changed since stays.
func (b Baseline) DroppedSecretKeys(manifest, live *unstructured.Unstructured) (keys []string) {
	ref := object.RefOf(manifest)
	if ref.GroupKind() != object.Secret || b.Of(ref) == nil || live.Object["immutable"] == true {
		return nil
	}
	wanted := secretKeys(object.FromUnstructured(manifest))
	stored, _ := live.Object["data"].(map[string]any)
	had, _ := b.Of(ref).ToUnstructured().Object["stringData"].(map[string]any)
	for key, value := range had {
		text, _ := value.(string)
		if _, stays := wanted[key]; !stays && stored[key] == base64.StdEncoding.EncodeToString([]byte(text)) {
			keys = append(keys, key)
		}
	}
	return keys
}
