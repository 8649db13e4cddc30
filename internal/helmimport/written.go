package helmimport

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/addon/helmchart"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// annotationImportedFrom is on the Secrets in a folder. It stays in clear, and so tells without a key whether they are current.
const annotationImportedFrom = "keelson.dev/imported-from"

// revisionText has the time too, since a reinstalled release starts again at 1.
func (r *installed) revisionText() string {
	return fmt.Sprintf("revision %d of %s", r.revision, r.stored.Info.LastDeployed.UTC().Format(time.RFC3339))
}

// differenceFrom says how a HelmChart of the folder would change its release, or is "". It names values, and never shows them.
func (im *importer) differenceFrom(ctx context.Context, r *installed, written *writtenChart) (string, error) {
	layers := []string{written.Spec.ValuesContent}
	if written.Spec.Values != nil {
		layers = append(layers, string(written.Spec.Values.Raw))
	}
	// unread is set if the values that the other layers lack may be in a Secret.
	unread, unknown := false, ""
	for _, spec := range written.Spec.ValuesSecrets {
		data, encrypted, err := im.readSecret(ctx, object.NewRef(object.Secret, written.Namespace, spec.Name))
		if err != nil {
			return "", err
		} else if encrypted != nil && encrypted.GetAnnotations()[annotationImportedFrom] != r.revisionText() {
			unknown = fmt.Sprintf("Secret %s was not written from revision %d, and no key here decrypts it to compare; import again with the key", spec.Name, r.revision)
		}
		for _, key := range spec.Keys {
			text, present := data[key]
			layers, unread = append(layers, text), unread || !present
		}
	}
	values := map[string]any{}
	for _, text := range layers {
		layer, err := loader.LoadValues(strings.NewReader(text))
		if err != nil { // The parser's error can quote the text.
			return "", fmt.Errorf("the values of %s are not a YAML map; run keelson validate", written.file)
		}
		values = loader.MergeMaps(values, layer)
	}
	if err := helmchart.AssignSet(values, written.Spec.Set); err != nil {
		return "", err
	}
	if unread {
		values = loader.MergeMaps(r.values.secret, values)
	}
	differing := differingValues(nil, asText(values), asText(r.stored.Config))
	if !written.hasVersion(r.record.ChartVersion) {
		differing = slices.Insert(differing, 0, "the chart's version")
	}
	if len(differing) == 0 {
		return unknown, nil
	}
	return fmt.Sprintf("the folder differs from revision %d in %s, so applying would change the release; to keep the release as it is, "+
		"delete its files in %s and any Secret that import created, and import again", r.revision, strings.Join(differing, ", "), filepath.Dir(written.file)), nil
}

// writtenChart is a HelmChart that the folder has.
type writtenChart struct {
	*helmv1.HelmChart
	file string
}

func (w *writtenChart) hasVersion(version string) bool {
	if w.Spec.Repo == "" && w.Spec.Chart != "" && !strings.Contains(w.Spec.Chart, "://") {
		local, err := loader.Load(filepath.Join(filepath.Dir(w.file), w.Spec.Chart))
		return err != nil || local.Metadata.Version == version // Whoever applies it reports a chart that does not load.
	}
	wanted, wantedErr := semver.NewConstraint(w.Spec.Version)
	parsed, err := semver.NewVersion(version)
	return w.Spec.Version == "" || w.Spec.Version == version || (wantedErr == nil && err == nil && wanted.Check(parsed))
}

// asText makes a number equal to itself as an integer, and in quotes.
func asText(values map[string]any) map[string]any {
	return secret.MapLeaves(values, func(leaf secret.Leaf) any { return leaf.Text() })
}

func differingValues(path []string, a, b map[string]any) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(loader.MergeMaps(a, b))) {
		first, inA := a[key]
		second, inB := b[key]
		firstMap, _ := first.(map[string]any)
		secondMap, _ := second.(map[string]any)
		if firstMap != nil && secondMap != nil {
			keys = append(keys, differingValues(append(path, key), firstMap, secondMap)...)
		} else if inA != inB || !reflect.DeepEqual(first, second) {
			keys = append(keys, strings.Join(append(path, key), "."))
		}
	}
	return keys
}
