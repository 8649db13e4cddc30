// Package helmimport writes a folder of HelmCharts from the Helm releases in a cluster, so that applying
// the folder adopts them with no new revision.
package helmimport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// parallelReleases bounds the releases that are fetched and rendered at once.
const parallelReleases = 8

// Request says which releases to import, and where to.
type Request struct {
	Cluster *cluster.Cluster
	Helm    *release.Helm
	Dir     string
	// Namespace and Names narrow the releases. Empty ones stand for all.
	Namespace string
	Names     []string
	// Repos are searched before the user's helm repositories. Each is a URL, an oci:// prefix or a local path.
	Repos     []string
	PlainHTTP bool
	Secrets   SecretsMode
}

// Outcome is what became of a release.
type Outcome string

// The outcomes. Incomplete, Differs and NotImported need the user to act.
const (
	Imported Outcome = "imported"
	// Incomplete has its HelmChart, which waits for a Secret.
	Incomplete Outcome = "incomplete"
	// Unchanged had its HelmChart in the folder already.
	Unchanged Outcome = "unchanged"
	// Differs has a HelmChart in the folder that would change it, or may.
	Differs Outcome = "differs"
	// Skipped is uninstalled, or belongs to Keelson or to another controller.
	Skipped     Outcome = "skipped"
	NotImported Outcome = "not imported"
)

// Result tells of one release. It holds no secret.
type Result struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Chart     string `json:"chart,omitempty"`
	Version   string `json:"version,omitempty"`
	// Repository is where the chart was found.
	Repository string  `json:"repository,omitempty"`
	Outcome    Outcome `json:"outcome"`
	// Message gives the reason for the outcome, and what to do next.
	Message string `json:"message,omitempty"`
	// Files are those that this import wrote.
	Files []string `json:"files,omitempty"`
	// CreatedSecrets are those that it created in the release's namespace.
	CreatedSecrets []string `json:"createdSecrets,omitempty"`
	// SecretValues are the paths of the values that are kept out of the values file.
	SecretValues []string `json:"secretValues,omitempty"`
	Warnings     []string `json:"warnings,omitempty"`
}

// NeedsAction reports whether the folder cannot adopt the release until the user does something.
func (r Result) NeedsAction() bool {
	return r.Outcome == Incomplete || r.Outcome == Differs || r.Outcome == NotImported
}

// importer holds what the releases of one import share.
type importer struct {
	Request
	folder       *folder
	repositories *repositories
}

// Run imports the releases, and returns them by namespace and name. One that fails does not stop the others.
func Run(ctx context.Context, request Request) ([]Result, error) {
	folder, err := openFolder(request.Dir)
	if err != nil {
		return nil, err
	}
	repositories, err := openRepositories(request.Repos, request.PlainHTTP)
	if err != nil {
		return nil, err
	}
	listed, err := listReleases(ctx, request.Cluster, request.Namespace, request.Names)
	if err != nil {
		return nil, err
	}
	if request.Namespace != "" {
		request.Cluster.NarrowWatches(ctx, request.Namespace)
	}
	im := &importer{Request: request, folder: folder, repositories: repositories}
	results := make([]Result, len(listed))
	var group errgroup.Group
	group.SetLimit(parallelReleases)
	for i, each := range listed {
		group.Go(func() error {
			result := &results[i]
			result.Namespace, result.Name = each.Namespace, each.Name
			if err := im.importRelease(ctx, each, result); err != nil {
				result.Outcome, result.Message = NotImported, fault.HideLogins(err.Error())
			}
			return context.Cause(ctx)
		})
	}
	return results, group.Wait()
}

func (im *importer) importRelease(ctx context.Context, listed listedRelease, result *Result) error {
	r, err := readRelease(ctx, im.Cluster, listed)
	if err != nil {
		return err
	}
	result.Chart, result.Version = r.record.ChartName, r.record.ChartVersion
	written := im.folder.chartOf(r.Identity)
	reason, err := r.skipReason(ctx, im.Cluster, written != nil)
	if err != nil {
		return err
	}
	if reason != "" {
		result.Outcome, result.Message = Skipped, reason
		return nil
	}
	if err := r.checkState(); err != nil {
		return err
	}
	if written != nil {
		if result.Message, err = im.differenceFrom(ctx, r, written); err != nil || result.Message != "" {
			result.Outcome = Differs
			return err
		}
		result.Outcome = Unchanged
		return im.completeWritten(ctx, r, written.HelmChart, result)
	}

	found, err := im.findChartAndQuote(ctx, r, result)
	if err != nil {
		return err
	}
	result.Outcome, result.Repository, result.SecretValues = Imported, found.String(), r.values.secretPaths
	if len(found.differing) > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("the next upgrade will change %s, which the chart does not render as installed; a post-renderer can cause that. "+
			"Compare keelson render with: helm get manifest %s --namespace %s", found.differences(), r.Name, r.Namespace))
	}
	secrets, err := secretsOf(r, found.repository)
	if err != nil {
		return err
	}
	chart, err := im.helmChartOf(r, found)
	if err != nil {
		return err
	}
	placement, err := im.planSecrets(ctx, r, secrets)
	if err != nil {
		return err
	}
	if result.Files, err = im.folder.writeChart(chart, r.values.without(found.integers)); err != nil {
		return err
	}
	if warning := im.folder.unreadWarning(r.Identity); warning != "" {
		result.Warnings = append(result.Warnings, warning)
	}
	return errors.Join(im.placeSecrets(ctx, placement, result), im.checkLogins(ctx, chart, result))
}

// findChartAndQuote finds the release's chart, and turns into strings those of its numbers that must become so.
func (im *importer) findChartAndQuote(ctx context.Context, r *installed, result *Result) (*match, error) {
	found, err := im.findChart(ctx, r)
	if err != nil {
		return nil, err
	} else if err := found.checkNumbers(); err != nil {
		return nil, err
	}
	if r.values = r.values.quoting(found.quoted); len(found.quoted) > 0 {
		result.Warnings = append(result.Warnings, keysOf(found.quoted)+" must be quoted to render as installed, so the first apply makes a new revision, and runs its upgrade hooks")
	}
	return found, nil
}

// restoreQuotes gives the secret values the form that a HelmChart of an earlier import needs, if the folder lacks their Secret.
func (im *importer) restoreQuotes(ctx context.Context, r *installed, written *helmv1.HelmChart, result *Result) error {
	name := r.Name + valuesSuffix
	if len(wholeNumbers(r.values.secret)) == 0 || !refersTo(written, name) || im.folder.hasSecret(r.Namespace, name) {
		return nil
	}
	live, _, err := im.readSecret(ctx, object.NewRef(object.Secret, r.Namespace, name))
	if text, present := live[valuesFile]; present { // differenceFrom has read it, and found the release's values.
		r.values.secret, _ = loader.LoadValues(strings.NewReader(text))
	} else if err == nil {
		_, err = im.findChartAndQuote(ctx, r, result)
	}
	return err
}

// completeWritten adds the Secrets that a HelmChart of an earlier import refers to, and that the folder lacks.
func (im *importer) completeWritten(ctx context.Context, r *installed, written *helmv1.HelmChart, result *Result) error {
	if err := im.restoreQuotes(ctx, r, written, result); err != nil {
		return err
	}
	secrets, err := secretsOf(r, im.repositories.named(written.Spec.Repo))
	if err != nil {
		return err
	}
	secrets = slices.DeleteFunc(secrets, func(s secretManifest) bool {
		return !refersTo(written, s.name) || im.folder.hasSecret(r.Namespace, s.name)
	})
	placement, err := im.planSecrets(ctx, r, secrets)
	if err != nil {
		return err
	}
	if len(secrets) > 0 {
		result.SecretValues = r.values.secretPaths
	}
	return errors.Join(im.placeSecrets(ctx, placement, result), im.checkLogins(ctx, written, result))
}
