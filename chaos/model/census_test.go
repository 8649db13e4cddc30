package model_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/keelson-dev/keelson/chaos/model"
)

const (
	addonSet          = "AddonSet"
	gitRepository     = "GitRepository"
	artifactGenerator = "ArtifactGenerator"
	externalArtifact  = "ExternalArtifact"
	secret            = "Secret"
	pod               = "Pod"
)

var resources = map[string]schema.GroupVersionResource{
	model.ConfigMap:     {Version: "v1", Resource: "configmaps"},
	secret:              {Version: "v1", Resource: "secrets"},
	pod:                 {Version: "v1", Resource: "pods"},
	addonSet:            {Group: "keelson.dev", Version: "v1alpha1", Resource: "addonsets"},
	model.HelmChart:     {Group: "helm.cattle.io", Version: "v1", Resource: "helmcharts"},
	"HelmChartConfig":   {Group: "helm.cattle.io", Version: "v1", Resource: "helmchartconfigs"},
	model.HelmRelease:   {Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"},
	model.Kustomization: {Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Resource: "kustomizations"},
	model.AddonsLayer:   {Group: "kraan.io", Version: "v1alpha1", Resource: "addonslayers"},
	gitRepository:       {Group: "source.toolkit.fluxcd.io", Version: "v1", Resource: "gitrepositories"},
	externalArtifact:    {Group: "source.toolkit.fluxcd.io", Version: "v1", Resource: "externalartifacts"},
	artifactGenerator:   {Group: "source.extensions.fluxcd.io", Version: "v1beta1", Resource: "artifactgenerators"},
}

// The objects that every history has. The model lists none of them.
var (
	setRef    = model.NewRef(addonSet, model.SetName)
	sourceRef = model.NewRef(gitRepository, model.Source)
	topRef    = model.NewRef(model.Kustomization, model.Top)
)

// kindsIn returns the kinds of which a history can make objects.
func kindsIn(mode model.Mode, commits []model.Commit) []string {
	kinds := map[string]bool{addonSet: true, gitRepository: true, secret: true, model.ConfigMap: true}
	if mode.UsesGit() {
		kinds[model.Kustomization] = true
	}
	for _, commit := range commits {
		for ref := range commit.State.Objects() {
			kinds[ref.Kind()] = true
		}
	}
	if kinds[artifactGenerator] {
		kinds[externalArtifact] = true
	}
	return slices.Sorted(maps.Keys(kinds))
}

func (w *world) client(kind, namespace string) dynamic.ResourceInterface {
	return w.Dynamic.Resource(resources[kind]).Namespace(namespace)
}

// live has the fields that the checks read, of whichever kind.
type live struct {
	Kind              string `json:"-"`
	metav1.ObjectMeta `json:"metadata"`
	Data              struct{ Value string }
	Status            struct {
		Conditions         []metav1.Condition
		ObservedGeneration int64
		// Revision is a layer's, and Artifact a source's.
		Revision, LastAppliedRevision, LastAttemptedRevision string
		Artifact                                             struct{ Revision string }
	}
}

// A census is the objects of a history, as the cluster has them.
type census map[model.Ref]*live

func (w *world) census(kinds []string) census {
	found := census{}
	for _, kind := range kinds {
		resource := resources[kind]
		url := path.Join("/apis", resource.Group, resource.Version, resource.Resource)
		if resource.Group == "" {
			url = path.Join("/api/v1", resource.Resource)
		}
		if kind == model.ConfigMap {
			url = path.Join("/api/v1/namespaces", model.Namespace, resource.Resource)
		}
		data, err := w.Cluster.Client.Discovery().RESTClient().Get().AbsPath(url).SetHeader("Accept", "application/json").DoRaw(w.T.Context())
		w.must(err)
		var list struct{ Items []*live }
		w.must(json.Unmarshal(data, &list))
		for _, o := range list.Items {
			if o.Name != "kube-root-ca.crt" {
				o.Kind, found[model.NewRef(kind, o.Name)] = kind, o
			}
		}
	}
	return found
}

func (c census) refs() []model.Ref { return slices.Sorted(maps.Keys(c)) }

func (c census) uids() map[model.Ref]string {
	uids := map[model.Ref]string{}
	for ref, o := range c {
		uids[ref] = string(o.UID)
	}
	return uids
}

// revision returns the one that the source offers.
func (c census) revision() string {
	if c[sourceRef] == nil {
		return ""
	}
	return c[sourceRef].Status.Artifact.Revision
}

// releases returns Helm's records by the release's name, the oldest first.
func (c census) releases() map[string][]*live {
	releases := map[string][]*live{}
	for _, o := range c {
		if o.Kind == secret && o.Labels["owner"] == "helm" {
			releases[o.Labels["name"]] = append(releases[o.Labels["name"]], o)
		}
	}
	for _, records := range releases {
		slices.SortFunc(records, func(a, b *live) int { return cmp.Compare(a.version(), b.version()) })
	}
	return releases
}

// version returns the number of a Helm record.
func (o *live) version() int {
	version, _ := strconv.Atoi(o.Labels["version"]) // Helm writes no other.
	return version
}

// ready reports whether an add-on says that its present generation is ready.
func (o *live) ready() bool {
	if o == nil {
		return false
	}
	kind := "Ready"
	if o.Kind == model.AddonsLayer {
		kind = "Deployed"
	}
	condition := meta.FindStatusCondition(o.Status.Conditions, kind)
	if condition == nil || condition.Status != metav1.ConditionTrue {
		return false
	}
	// k3s's API has no observed generation.
	return o.Kind == model.HelmChart || cmp.Or(condition.ObservedGeneration, o.Status.ObservedGeneration) == o.Generation
}

// failed reports whether an add-on shows a failure, in any API's words.
func (o *live) failed() bool {
	return slices.ContainsFunc(o.Status.Conditions, func(c metav1.Condition) bool {
		if c.Status == metav1.ConditionTrue {
			return c.Type == "Stalled" || c.Type == "Failed"
		}
		return c.Type == "Ready" && strings.HasSuffix(c.Reason, "Failed")
	})
}

// says returns an add-on's conditions, for a message.
func (o *live) says() string {
	if o == nil {
		return "it does not exist"
	}
	var parts []string
	for _, c := range o.Status.Conditions {
		parts = append(parts, c.Type+"="+string(c.Status)+" ("+c.Message+")")
	}
	return strings.Join(parts, ", ")
}

const releaseMark = "meta.helm.sh/release-name"

// marks returns the owner that each mark on the object names.
func (o *live) marks() map[string]string {
	marks := map[string]string{}
	for _, key := range []string{releaseMark, "keelson.dev/owner"} {
		if owner, marked := o.Annotations[key]; marked {
			marks[key] = path.Base(owner)
		}
	}
	for _, key := range []string{"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "kraan/layer", "orphaned"} {
		if owner, marked := o.Labels[key]; marked {
			marks[key] = owner
		}
	}
	for i, owner := range o.OwnerReferences {
		marks["ownerReferences["+strconv.Itoa(i)+"]"] = owner.Name
	}
	return marks
}
