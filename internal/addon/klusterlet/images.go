package klusterlet

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	agentv1 "github.com/keelson-dev/keelson/api/agent/v1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/settings"
)

const (
	labelRelease = "ocm-release-version"
	// unknownVersion is the version of a hub that tells none.
	unknownVersion = "0.0.0"
)

var (
	imageManifests = cluster.Query{Kind: object.ConfigMap, Labels: "ocm-configmap-type=image-manifest"}
	hubs           = cluster.Query{Kind: schema.GroupKind{Group: agentv1.MCHgvr.Group, Kind: "MultiClusterHub"}}
)

// imagesOf returns every image of an add-on for a cluster that names registries, and otherwise none.
func (b *build) imagesOf(name string) (map[string]string, error) {
	var overrides struct {
		Registries settings.Mirrors `json:"registries"`
	}
	if present, err := b.cluster.decode(annotationRegistries, &overrides); !present || err != nil {
		return nil, err
	}
	lookUp, err := b.imageTable()
	if err != nil {
		return nil, err
	}
	images := map[string]string{}
	for _, key := range agentv1.KlusterletAddonImageNames[name] {
		image, err := lookUp(key)
		if err != nil {
			return nil, err
		}
		if images[key] = overrides.Registries.ByPrefix(image); !settings.ValidImage(images[key]) {
			b.warn(fmt.Sprintf("the annotation %s of the ManagedCluster gives %s, which is not an image reference", annotationRegistries, images[key]))
		}
	}
	return images, nil
}

// An imageTable finds an image by its key.
type imageTable func(key string) (string, error)

// imageTable returns the manifest of exactly the hub's version. Only where there is no manifest at
// all do the images come from the options.
func (b *build) imageTable() (imageTable, error) {
	manifests, err := b.env.List(b.ctx, imageManifests)
	if len(manifests) == 0 {
		return b.imageFromOptions, err
	}
	version, err := b.hubVersion()
	if err != nil {
		return nil, err
	}
	for _, o := range slices.Backward(manifests) {
		if o.Labels[labelRelease] != version {
			continue
		}
		var manifest corev1.ConfigMap
		return func(key string) (string, error) {
			if manifest.Data[key] == "" {
				return "", fault.Stallf("%s has no image %s", o.Ref(), key)
			}
			return manifest.Data[key], nil
		}, o.Decode(&manifest)
	}
	return nil, fault.Stallf("no image manifest has the label %s=%s; add one, or give keelson run the hub's version with --%s", labelRelease, version, flagVersion)
}

func (b *build) imageFromOptions(key string) (string, error) {
	if image := cmp.Or(b.Images[key], b.Inherited(b.Getenv).Images[key]); image != "" {
		return image, nil
	}
	return "", fault.Stallf("no ConfigMap has the label %s, and %s is not set, nor %s in --%s", imageManifests.Labels, imageVariable(key), key, flagImages)
}

func (b *build) hubVersion() (string, error) {
	if version := cmp.Or(b.HubVersion, b.Inherited(b.Getenv).HubVersion); version != "" {
		return version, nil
	}
	found, err := b.env.List(b.ctx, hubs)
	var hub struct {
		Status struct {
			CurrentVersion string `json:"currentVersion"`
		} `json:"status"`
	}
	if len(found) > 0 {
		err = found[0].Decode(&hub)
	}
	return cmp.Or(hub.Status.CurrentVersion, unknownVersion), err
}
