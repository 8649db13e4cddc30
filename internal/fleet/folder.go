package fleet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/settings"
	"github.com/keelson-dev/keelson/internal/substitute"
)

const folderFormat = 1

// Folder is a Rollout's content.
type Folder struct {
	Objects []manifest.Object
	// Namespace is for the objects that name none.
	Namespace string
	// Files holds local charts and folders, by the name in the content annotation of their objects.
	Files map[string][]byte
}

type storedFolder struct {
	Format    int               `json:"format"`
	Namespace string            `json:"namespace"`
	Objects   []*object.Object  `json:"objects"`
	Files     map[string][]byte `json:"files,omitempty"`
}

// encode gives the same bytes for the same objects, however the files spell and order them.
func (f *Folder) encode() ([]byte, error) {
	stored := storedFolder{Format: folderFormat, Namespace: f.Namespace, Files: f.Files}
	for _, o := range f.Objects {
		stored.Objects = append(stored.Objects, object.FromUnstructured(o.Unstructured))
	}
	slices.SortFunc(stored.Objects, func(a, b *object.Object) int { return object.Compare(a.Ref(), b.Ref()) })
	data, err := json.Marshal(stored)
	if len(data) > content.MaxSize {
		return nil, fmt.Errorf("the folder takes %d MiB, over the limit of %d MiB; split it into several Rollouts", len(data)>>20, content.MaxSize>>20)
	}
	return data, err
}

func contentName(rollout, digest string) string {
	return content.Name(content.Key(keelsonv1.RolloutKind, rollout), digest)
}

// ReadFolder returns the content that a Rollout's template names.
func ReadFolder(ctx context.Context, hub *cluster.Cluster, rollout *keelsonv1.Rollout) (*Folder, error) {
	data, err := content.Read(ctx, hub, contentName(rollout.Name, rollout.Spec.Template.Content))
	if _, missing := content.Missing(err); missing {
		return nil, fault.Stallf("its content is gone: %w; run keelson fleet apply again", err)
	} else if err != nil {
		return nil, err
	}
	var stored storedFolder
	record := format.Record{Name: "its content", Version: folderFormat, Repair: "delete the Rollout's Secrets in " + keelsonv1.SystemNamespace + " and apply again"}
	if err := record.Decode(data, &stored); err != nil {
		return nil, err
	}
	folder := &Folder{Namespace: stored.Namespace, Files: stored.Files}
	for _, o := range stored.Objects {
		folder.Objects = append(folder.Objects, manifest.Object{Unstructured: o.ToUnstructured()})
	}
	return folder, nil
}

// Delivery is a folder as one cluster gets it. Its objects are the receiver's to change.
type Delivery struct {
	Folder
	// Name is the AddonSet's.
	Name                 string
	Prune, TakeOwnership bool
}

// Origin is what the AddonSet records as the place that it was applied from.
func (d *Delivery) Origin() string { return keelsonv1.RolloutKind + " " + d.Name }

// Deliver fits a folder to a cluster. The objects keep their order, and ClusterSettings may be added after them.
func (p *Plan) Deliver(folder *Folder, t *Target) (*Delivery, manifest.Problems) {
	d := &Delivery{Name: p.Rollout.Name, Prune: p.Rollout.Spec.Template.Prune, Folder: Folder{Namespace: folder.Namespace, Files: folder.Files}}
	d.TakeOwnership = p.Rollout.Spec.Template.TakeOwnership
	for _, o := range folder.Objects {
		o.Unstructured = o.DeepCopy()
		d.Objects = append(d.Objects, o)
	}
	for _, i := range t.Overrides {
		d.override(p.Rollout.Spec.Template.Overrides[i].Settings)
	}
	var problems manifest.Problems
	substituting := p.hasVariables() || slices.ContainsFunc(d.Objects, namesCluster)
	for _, o := range d.Objects {
		var err error
		if substituting && !substitute.OptsOut(o.Unstructured) && !isEncrypted(o) {
			err = replaceVariables(o.Unstructured, t.variables)
		}
		if err = cmp.Or(err, checkEncryption(o, p.Rollout.Spec.Clusters.Placement != nil)); err != nil {
			problems.Errorf(o.Position, "%s %s: %v", o.GetKind(), o.GetName(), err)
		}
	}
	return d, problems
}

// hasVariables is false for most folders that were written for one cluster, whose scripts must keep their ${...}.
func (p *Plan) hasVariables() bool {
	template := p.Rollout.Spec.Template
	return len(template.Variables)+len(template.VariablesFromLabels) > 0 ||
		slices.ContainsFunc(template.Overrides, func(o keelsonv1.ClusterOverride) bool { return len(o.Variables) > 0 })
}

func namesCluster(o manifest.Object) bool {
	data, _ := json.Marshal(o.Object) // It was read from JSON.
	return bytes.Contains(data, []byte("${"+variableName))
}

func replaceVariables(u *unstructured.Unstructured, variables map[string]string) error {
	result, err := substitute.Variables{Values: variables}.Apply(u.Object)
	if err != nil {
		return errors.New(substitute.Describe(err, u.GroupVersionKind().GroupKind() == object.Secret))
	}
	u.Object = result.Object
	return nil
}

// override replaces fields of the folder's ClusterSettings, which it adds if there is none.
func (d *Delivery) override(spec *keelsonv1.ClusterSettingsSpec) {
	if spec == nil {
		return
	}
	at := slices.IndexFunc(d.Objects, func(o manifest.Object) bool { return o.GroupVersionKind().GroupKind() == settings.Ref.GroupKind() })
	if at < 0 {
		u := &unstructured.Unstructured{}
		u.SetGroupVersionKind(keelsonv1.SchemeGroupVersion.WithKind(keelsonv1.ClusterSettingsKind))
		u.SetName(keelsonv1.ClusterSettingsName)
		at, d.Objects = len(d.Objects), append(d.Objects, manifest.Object{Unstructured: u, Position: manifest.Position{File: "spec.template.overrides"}})
	}
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(spec) // This type always converts.
	merged, _ := d.Objects[at].Object["spec"].(map[string]any)
	if merged == nil {
		merged = map[string]any{}
	}
	maps.Copy(merged, fields)
	d.Objects[at].Object["spec"] = merged
}

// Explain turns the errors among problems into one, without the positions that a stored folder has lost.
func Explain(problems manifest.Problems) error {
	for _, problem := range problems {
		if problem.Severity == manifest.Error {
			return fault.Stallf("%s", problem.Message)
		}
	}
	return nil
}
