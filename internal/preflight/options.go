package preflight

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/substitute"
)

// Options say what to check, and against what.
type Options struct {
	Paths []string
	Stdin io.Reader
	// Loaded holds objects that were read already. They are changed in place.
	Loaded []manifest.Object
	// Namespace is given to namespaced objects that have none.
	Namespace string
	// Set is the name of the AddonSet that will hold the folder.
	Set      string
	StandIns []StandIn
	// Prune says that what the set has, and the folder no longer does, will be deleted.
	Prune bool
	// Folders, if set, is shared with other checks, so that all store the same files of a local folder.
	Folders Folders
	// Packed, if set, returns local files by the name in an object's content annotation. No others are read.
	Packed func(name string) []byte

	// Bundle, if set, has the paths, and takes the place of every server.
	Bundle *Bundle
	// ForBundle takes each source from where a cluster would, although there is no cluster.
	ForBundle bool

	Frontends []addon.Frontend
	Helm      *release.Helm
	// Cluster, if set, is read for what the folder does not have. It is never written.
	Cluster *cluster.Cluster
	// KubeVersion is what charts are told without a cluster. It defaults to the newest one known.
	KubeVersion string
	// Offline keeps to charts that are local or cached.
	Offline bool
	// NoCharts stops at the add-ons that install a chart.
	NoCharts bool
	// NoCheckout keeps the Git checkout that holds the first path from standing in for any source.
	NoCheckout bool
	// Strict makes errors of the warnings about unknown fields, and about files that look broken.
	Strict bool
	// Applies says that the files are to replace the content of Set.
	Applies bool
	// WithoutSettings leaves the objects as they are before ClusterSettings.
	WithoutSettings bool

	// Variables go into the objects of the files. Without a cluster they also stand in for those that only a cluster has.
	Variables substitute.Given
	// Only, if set, keeps to these add-ons. Stored are then the manifests that Set has now.
	Only   []object.Pattern
	Stored []*object.Object
	// Export, if set, is the revision that the paths lie in, in place of a working tree.
	Export *source.Export
	// Builder and Assume are those of a rehearsal. With Assume, what cannot be decrypted gets stand-ins.
	Builder addon.Builder
	Assume  func(ref object.Ref, message string)

	// lazy puts off fetching a chart until it is known to be needed. compared is set for one of two revisions.
	lazy, compared bool
}

// stores reports whether local folders are to be stored, for a cluster or a fleet.
func (o Options) stores() bool { return o.Cluster != nil || o.Loaded != nil }

// deploys reports whether the sources are to be those that a cluster gets.
func (o Options) deploys() bool { return o.Cluster != nil || o.ForBundle }

// At returns the options for the same files at another revision. What lies outside the checkout stays,
// and what the revision lacks is left out.
func (o Options) At(revision *source.Export) Options {
	locate := func(names []string) (found []string) {
		for _, name := range names {
			if _, err := os.Lstat(revision.Locate(name)); !errors.Is(err, fs.ErrNotExist) {
				found = append(found, revision.Locate(name))
			}
		}
		return found
	}
	o.Export, o.Paths, o.Variables.Files = revision, locate(o.Paths), locate(o.Variables.Files)
	o.StandIns = slices.Clone(o.StandIns)
	for i, standIn := range o.StandIns {
		o.StandIns[i].Dir = revision.Locate(standIn.Dir)
	}
	return o
}
