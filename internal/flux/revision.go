package flux

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// Follower is a Frontend whose add-ons follow content that changes on a server, with no change to
// their spec. They report its revision in their status, and answer RequestReconcile.
type Follower interface {
	// RevisionOf returns what a Unit was built from, or the zero value if that is not known.
	RevisionOf(unit *addon.Unit) Revision
}

// Revision is the content that an add-on was built from.
type Revision struct {
	// Name is an artifact's revision or a chart's version. Digest is set where Name alone does not identify the content.
	Name, Digest string
	// Polled says that the add-on asks a server itself, and not only reads a source's artifact.
	Polled bool
}

// Reported is what the stored object of a Follower says of the revision that it has worked on last.
type Reported struct {
	name, digest string
	Suspended    bool
	// Current says that the status is of the present generation, and Handled that it answers the last request to reconcile.
	Current, Handled bool
}

// ReportedBy reads a source, a HelmRelease or a Kustomization.
func ReportedBy(o *object.Object) Reported {
	var stored struct {
		Spec struct {
			Suspend bool `json:"suspend"`
		} `json:"spec"`
		Status struct {
			meta.ReconcileRequestStatus
			Artifact                    meta.Artifact `json:"artifact"`
			LastAttemptedRevision       string        `json:"lastAttemptedRevision"`
			LastAttemptedRevisionDigest string        `json:"lastAttemptedRevisionDigest"`
			History                     []struct {
				Digest string `json:"digest"`
			} `json:"history"`
		} `json:"status"`
	}
	_ = o.Decode(&stored) // A status of another shape reports nothing.
	status := stored.Status
	reported := Reported{
		name: cmp.Or(status.Artifact.Revision, status.LastAttemptedRevision), digest: status.LastAttemptedRevisionDigest,
		Suspended: stored.Spec.Suspend, Current: len(addon.ConditionsOf(o)) > 0,
		Handled: status.LastHandledReconcileAt == o.Annotations[meta.ReconcileRequestAnnotation],
	}
	if reported.digest == "" && len(status.History) > 0 {
		reported.digest = status.History[0].Digest
	}
	return reported
}

// Name returns the name of the revision, or "" if there is none.
func (r Reported) Name() string { return r.name }

// Is reports whether the status is of the given revision.
func (r Reported) Is(revision Revision) bool {
	return r.name == revision.Name && (revision.Digest == "" || r.digest == revision.Digest)
}

// Fits reports whether the revision may be one that the ref of a source's manifest selects.
func (r Reported) Fits(source *object.Object) bool {
	var manifest struct {
		Spec struct {
			Ref struct {
				sourcev1.GitRepositoryRef
				Digest string `json:"digest"`
			} `json:"ref"`
		} `json:"spec"`
	}
	_ = source.Decode(&manifest) // A source of another shape has no ref.
	ref := manifest.Spec.Ref
	name, hash, named := strings.Cut(r.name, "@")
	switch {
	case r.name == "" || ref.Digest+ref.Commit+ref.Name+ref.SemVer+ref.Tag+ref.Branch == "":
		return true
	case ref.Commit+ref.Digest != "":
		return strings.Contains(cmp.Or(hash, r.name), cmp.Or(ref.Commit, ref.Digest))
	case !named: // It was fetched by its commit or digest.
		return false
	case ref.Name == "" && ref.SemVer != "":
		constraint, err := semver.NewConstraint(ref.SemVer)
		version, versionErr := semver.NewVersion(strings.ReplaceAll(name, "_", "+"))
		return err == nil && versionErr == nil && constraint.Check(version)
	}
	return name == cmp.Or(ref.Name, ref.Tag, ref.Branch)
}

// RequestReconcile asks whichever controller serves an object to look at its server now, as `flux reconcile` does.
func RequestReconcile(ctx context.Context, c *cluster.Cluster, ref object.Ref) error {
	now := time.Now().UTC().Format(time.RFC3339Nano)
	_, err := c.PatchMetadata(ctx, ref, metav1.ObjectMeta{Annotations: map[string]string{meta.ReconcileRequestAnnotation: now}})
	return err
}
