package bootstrap

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// remoteSource is a source that names one of the checkout's remotes.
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
func (s *Sources) checkoutFor(ref object.Ref, u *unstructured.Unstructured) (*Folder, error) {
	address, _, _ := unstructured.NestedString(u.Object, "spec", "url")
	if !kindOf(ref).Git || s.checkout == nil || !s.checkout.IsOf(address) || (s.restricted && !slices.Contains(s.branches, branchOf(u))) {
		return nil, nil
	}
	folder, err := s.open(s.checkout.Root, false, u)
	found := remoteSource{branch: branchOf(u)}
	if err == nil {
		found.folder = folder.Folder
	}
	s.ofRemote[ref] = found
	return folder, err
}

// RestrictCheckout ends the first build, in which the checkout stands in for every source of its remotes.
// It reports whether the checkout has stood in where it may not, so that the tree must be built again:
// what is deployed must come from the repository, and what is checked must be of the same branch.
func (s *Sources) RestrictCheckout(nodes []*Node) (exceeded bool) {
	s.restricted = true
	if s.options.NoCheckout {
		exceeded = slices.ContainsFunc(nodes, func(node *Node) bool { return node.Folder != nil && !node.Folder.Asked })
	} else if !s.options.Deploys && s.checkout != nil {
		s.branches = s.rootBranches(nodes)
	}
	for _, found := range s.ofRemote {
		exceeded = exceeded || !slices.Contains(s.branches, found.branch)
	}
	return exceeded
}

// rootBranches returns the branch of the root source. Where no file defines that source, it returns
// those that the checkout is likely to be of.
func (s *Sources) rootBranches(nodes []*Node) []string {
	var defined []string
	for _, node := range nodes {
		switch found, ofRemote := s.ofRemote[node.Object.Ref()]; {
		case node.Implied && node.Object.Name == rootSource && node.Folder != nil:
			return s.checkout.Branches
		case !ofRemote || node.Parent != nil:
		case node.Object.Name == rootSource:
			return slices.DeleteFunc([]string{found.branch}, func(branch string) bool { return branch == "" })
		case found.branch != "":
			defined = append(defined, found.branch)
		}
	}
	if len(defined) == 0 {
		return s.checkout.Branches
	}
	for _, branch := range s.checkout.Branches {
		if slices.Contains(defined, branch) {
			return []string{branch}
		}
	}
	return defined[:1]
}

// CheckCheckout tells of local edits that will not be deployed, and of a checkout that could not be used.
// It reads the sources' artifacts from env.
func (s *Sources) CheckCheckout(ctx context.Context, env addon.Env, nodes []*Node) (problems manifest.Problems) {
	if s.unreadable != nil && slices.ContainsFunc(nodes, func(node *Node) bool { return slices.ContainsFunc(node.Reads, TakesFolder) }) {
		problems.Warnf(manifest.Position{File: s.options.Entry}, "the Git checkout cannot be used as a source: %v", s.unreadable)
	}
	if !s.options.Deploys || s.options.NoCheckout {
		return problems
	}
	for _, node := range nodes {
		ref := node.Object.Ref()
		local := s.ofRemote[ref].folder
		if local == nil {
			continue
		}
		fetched, err := flux.Artifact(ctx, env, ref)
		if err != nil {
			continue // The source reports that itself.
		}
		if file := local.Changed(fetched.FS()); file != "" {
			problems.Notef(node.position(), "%s deploys %s, not this checkout, which differs in %s; to deploy the checkout, pass --source %s=%s",
				ref, fetched.Revision, file, ref.Name, s.DisplayPath(s.checkout.Root))
		}
	}
	return problems
}

// position returns where the node is defined, or for one without a file where its set is.
func (n *Node) position() manifest.Position {
	if n.Parent != nil && n.Manifest.Position.File == "" {
		return n.Parent.position()
	}
	return n.Manifest.At()
}

// InCheckout returns the checkout's copy of a source's file, or "" if the source is of another repository.
func (s *Sources) InCheckout(from object.Ref, file string) string {
	if _, ofRemote := s.ofRemote[from]; !ofRemote {
		return ""
	}
	return filepath.Join(s.checkout.Root, filepath.FromSlash(file))
}

// DisplayPath names a local path as the user has named the entry: in full, or from the working directory.
func (s *Sources) DisplayPath(local string) string {
	here, err := os.Getwd()
	if err != nil || filepath.IsAbs(s.options.Entry) {
		return local
	}
	relative, err := filepath.Rel(ResolvePath(here), local)
	if err != nil {
		return local
	}
	return relative
}
