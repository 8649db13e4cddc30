package preflight

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// checkoutUse says for which sources the Git checkout that holds the entry stands in, without --source.
type checkoutUse struct {
	// checkout is nil if there is none, or if it is unreadable.
	checkout   *source.Checkout
	unreadable error
	// restricted is set after the first round. From then on the checkout stands in only for these branches.
	restricted bool
	branches   []string
	// ofRemote holds the sources of the first round that name one of the checkout's remotes.
	ofRemote map[object.Ref]remoteSource
}

type remoteSource struct {
	branch string
	// folder is nil if the checkout could not be listed.
	folder *source.Folder
}

// branchOf returns the branch that a GitRepository follows, or "" if it names a tag or a commit.
func branchOf(u *unstructured.Unstructured) string {
	field := func(name string) string {
		value, _, _ := unstructured.NestedString(u.Object, "spec", "ref", name)
		return value
	}
	named, isBranch := strings.CutPrefix(field("name"), "refs/heads/")
	switch { // In Flux's order of precedence.
	case field("commit") != "":
		return ""
	case isBranch:
		return named
	case field("name") != "" || field("semver") != "" || field("tag") != "":
		return ""
	}
	return cmp.Or(field("branch"), "master")
}

// checkoutFor returns the checkout if it stands in for a source by its remote, and otherwise nil.
func (f *Folder) checkoutFor(ref object.Ref, u *unstructured.Unstructured) (*localSource, error) {
	address, _, _ := unstructured.NestedString(u.Object, "spec", "url")
	if ref.GroupKind() != fluxapi.GitRepository.GroupKind() || f.checkout == nil || !f.checkout.IsOf(address) ||
		(f.restricted && !slices.Contains(f.branches, branchOf(u))) {
		return nil, nil
	}
	local, err := f.open(f.checkout.Root, false, u)
	found := remoteSource{branch: branchOf(u)}
	if err == nil {
		found.folder = local.Folder
	}
	f.ofRemote[ref] = found
	return local, err
}

// restrictCheckout ends the first round, and reports whether the checkout has stood in where it may not.
// What is deployed must come from the repository, and what is checked must be of the same branch.
func (f *Folder) restrictCheckout() (exceeded bool) {
	f.restricted = true
	if f.options.NoCheckout {
		exceeded = slices.ContainsFunc(f.Items, func(item *Item) bool { return item.local != nil && !item.local.asked })
	} else if f.options.Cluster == nil && f.checkout != nil {
		f.branches = f.rootBranches()
	}
	for _, found := range f.ofRemote {
		exceeded = exceeded || !slices.Contains(f.branches, found.branch)
	}
	return exceeded
}

// rootBranches returns the branch of the root source. Where no file defines that source, it returns
// those that the checkout is likely to be of.
func (f *Folder) rootBranches() []string {
	var defined []string
	for _, item := range f.Items {
		switch found, ofRemote := f.ofRemote[item.Object.Ref()]; {
		case item.implied && item.Object.Name == bootstrapName && item.local != nil:
			return f.checkout.Branches
		case !ofRemote || item.Parent != nil:
		case item.Object.Name == bootstrapName:
			return slices.DeleteFunc([]string{found.branch}, func(branch string) bool { return branch == "" })
		case found.branch != "":
			defined = append(defined, found.branch)
		}
	}
	if len(defined) == 0 {
		return f.checkout.Branches
	}
	for _, branch := range f.checkout.Branches {
		if slices.Contains(defined, branch) {
			return []string{branch}
		}
	}
	return defined[:1]
}

// reportCheckout tells of local edits that will not be deployed, and of a checkout that could not be used.
func (f *Folder) reportCheckout(ctx context.Context) {
	if f.unreadable != nil && slices.ContainsFunc(f.Items, func(item *Item) bool { return slices.ContainsFunc(item.reads, isTreeSource) }) {
		f.Problems.Warnf(manifest.Position{File: f.options.Paths[0]}, "the checkout stands in for no source: %v", f.unreadable)
	}
	for ref, found := range f.ofRemote {
		item := f.byRef[ref]
		if f.options.Cluster == nil || f.options.NoCheckout || item == nil || found.folder == nil {
			continue
		}
		fetched, err := flux.Artifact(ctx, folderEnv{f, &Item{}}, ref)
		if err != nil {
			continue // The source reports that itself.
		}
		if file := found.folder.Changed(fetched.FS()); file != "" {
			f.Problems.Notef(item.at(), "%s deploys %s, from which this checkout differs in %s; to deploy the checkout, pass --source %s=%s",
				ref, fetched.Revision, file, ref.Name, f.shown(f.checkout.Root))
		}
	}
}
