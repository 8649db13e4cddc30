// Package addonslayer serves AddonsLayer, the API of kraan: one folder of a source, applied after
// the layers that it depends on.
package addonslayer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// APIName selects this API.
const APIName = "addonslayer"

// Kraan's defaults, the namespace being that of its chart.
const (
	defaultInterval  = time.Minute
	defaultTimeout   = time.Minute
	defaultNamespace = "gotk-system"
)

// Kind is AddonsLayer's.
var Kind = kraan.GroupVersion.WithKind(kraan.AddonsLayerKind)

func layerRef(name string) object.Ref { return object.NewRef(Kind.GroupKind(), "", name) }

// Frontend translates AddonsLayers.
type Frontend struct {
	namespace string
	meter
}

// New returns the front end. As in kraan, RUNTIME_NAMESPACE is the namespace for what names none.
func New() *Frontend {
	return &Frontend{namespace: cmp.Or(os.Getenv("RUNTIME_NAMESPACE"), defaultNamespace), meter: newMeter()}
}

// API implements addon.Frontend.
func (f *Frontend) API() addon.API {
	return addon.API{
		Name: APIName, Kind: Kind, Uses: []string{flux.HelmReleaseAPI, flux.SourceAPI},
		Finalizer: kraan.AddonsFinalizer, EventSource: "kraan-controller",
		Original: addon.Original{
			Name: "kraan-controller", Namespaces: flux.Namespaces,
			Leases: []string{"925331a6.kraan.io"}, Images: []string{"kraan-controller"},
		},
	}
}

// memo is what Report, and the next Build, need of a Build.
type memo struct {
	// content is the folder as it was last read, and revision the source's if this build read it.
	content  *content
	revision string
	// settings are the annotations that the layer gets if it lacks them.
	settings map[string]string
	// stop is the state that the build itself calls for, whatever becomes of the objects.
	stop *verdict
	// wait is why the layer may not be applied, and sourceTrouble why its revision may be out of date.
	wait, sourceTrouble *verdict
	// dependencies holds the stored state of each layer that this one depends on.
	dependencies map[string]string
}

// build is one look at one layer.
type build struct {
	*memo
	frontend *Frontend
	env      addon.Env
	// layer has the spec that is asked for, with the identity and status that are stored.
	layer  *kraan.AddonsLayer
	record record
	// stored holds the annotations of the layer in the cluster.
	stored map[string]string
	unit   *addon.Unit
	set    *addon.ObjectSet
}

// Build implements addon.Frontend.
func (f *Frontend) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	b := &build{memo: &memo{settings: map[string]string{}, dependencies: map[string]string{}}, frontend: f, env: env}
	if previous, known := env.Previous().(*memo); known {
		b.content = previous.content
	}
	layer, malformed := decode(o)
	if layer == nil {
		return nil, malformed
	}
	b.layer = layer
	if err := b.start(ctx); err != nil {
		return nil, err
	}
	dependencies, invalid := b.readPrerequisites()
	if layer.DeletionTimestamp != nil && layer.UID != "" {
		if orphans(layer) {
			b.unit.Orphan = "it was deleted with --cascade=orphan"
		}
		return b.unit, nil
	}
	err := errors.Join(malformed, invalid, checkName(layer.Name))
	if err == nil {
		err = b.readSource(ctx)
	}
	if err == nil {
		err = b.awaitPrerequisites(ctx, dependencies)
	}
	if err != nil {
		b.unit.Gate.Blocked = err // What an earlier revision left unwritten may be just what is wrong.
	}
	if b.onHold() {
		b.hold()
	}
	b.unit.Recorded = b.recordedStanding(ctx)
	if deadline := deadlineOf(layer); time.Now().Before(deadline) {
		b.unit.Recheck = time.Until(deadline)
	}
	return b.unit, err
}

// decode returns the layer also when a duration is malformed, which the schema lets through, so
// that it can still be reported on and deleted.
func decode(o *object.Object) (*kraan.AddonsLayer, error) {
	layer := new(kraan.AddonsLayer)
	if o.Decode(layer) == nil {
		return layer, nil
	}
	u := o.ToUnstructured()
	var malformed []error
	for _, field := range []string{"interval", "timeout"} {
		text, set, _ := unstructured.NestedString(u.Object, "spec", field)
		if _, err := time.ParseDuration(text); set && err != nil {
			unstructured.RemoveNestedField(u.Object, "spec", field)
			malformed = append(malformed, fault.AtField(fault.Stallf("spec.%s: %q is not a duration such as 30s or 5m", field, text), "spec", field))
		}
	}
	layer = new(kraan.AddonsLayer)
	if err := object.FromUnstructured(u).Decode(layer); err != nil {
		return nil, fault.Stall(err)
	}
	return layer, errors.Join(malformed...)
}

func checkName(name string) error {
	if len(name) > validation.LabelValueMaxLength {
		err := fault.Stallf("the name has over %d characters, and so does not fit in the label %s", validation.LabelValueMaxLength, kraan.LabelLayer)
		return fault.AtField(err, "metadata", "name")
	}
	return nil
}

// start makes the unit as far as it needs no source: enough to watch and to remove what the layer has.
func (b *build) start(ctx context.Context) error {
	layer := b.layer
	stored, err := b.env.Stored(ctx)
	if err != nil {
		return err
	}
	if stored != nil {
		b.stored = stored.Annotations
	}
	if stored != nil && layer.UID == "" {
		if earlier, _ := decode(stored); earlier != nil {
			layer.UID, layer.Status = earlier.UID, earlier.Status
		}
		for _, key := range []string{annotationRecord, kraan.AnnotationKinds, kraan.AnnotationNamespace} {
			metav1.SetMetaDataAnnotation(&layer.ObjectMeta, key, cmp.Or(layer.Annotations[key], stored.Annotations[key]))
		}
	}
	b.unit = &addon.Unit{Memo: b.memo, Annotations: b.settings, Gate: addon.Gate{Wait: addon.WaitAlways}}
	if err := b.recall(ctx); err != nil {
		return err
	}
	b.set = &addon.ObjectSet{
		Namespace: b.namespaceOf(layer), Owner: ownerOf(layer),
		Inventory: object.Union(b.record.refs(), releasesOf(layer.Status)), Applied: b.record.Applied,
		Prune: addon.PrunePolicy{Mode: addon.PruneFirst, Grace: graceFor(interval(layer))}, ExtraPatch: b.amend,
	}
	b.unit.Content, b.unit.Cohort = b.set, b.sourceOf(layer).ID()
	return nil
}

func (b *build) namespaceOf(layer *kraan.AddonsLayer) string {
	return cmp.Or(layer.Annotations[kraan.AnnotationNamespace], b.frontend.namespace)
}

func (b *build) onHold() bool {
	return b.layer.Spec.Hold || b.layer.Annotations[keelsonv1.AnnotationSuspend] == "true"
}

// hold stops the layer and its releases. The source is still read, so that no other layer deletes
// an object that is moving here.
func (b *build) hold() {
	resume := addon.Suspension{Addon: layerRef(b.layer.Name)}
	if b.layer.Spec.Hold {
		resume.Field = addon.FieldHold
	}
	b.unit.Gate.Resume = resume
	b.stop = &verdict{kraan.HoldCondition, kraan.AddonsLayerHoldMsg}
	b.unit.Gate.Suspended, b.set.Prune.Mode = true, addon.PruneNever
	b.unit.Gate.Blocked = fault.WithCause(resume.Cause(), fault.Stall(fault.Waitf("is on hold; to continue, %s", resume)))
}

func (b *build) warnf(field []string, format string, args ...any) {
	b.unit.Warnings = append(b.unit.Warnings, addon.Warning{Field: field, Message: fmt.Sprintf(format, args...)})
}

func interval(layer *kraan.AddonsLayer) time.Duration {
	return orDefault(layer.Spec.Interval, defaultInterval)
}

func orDefault(given *metav1.Duration, fallback time.Duration) time.Duration {
	if given == nil {
		return fallback
	}
	return max(given.Duration, 0)
}

func orphans(layer *kraan.AddonsLayer) bool {
	return slices.Contains(layer.Finalizers, metav1.FinalizerOrphanDependents)
}
