package release

import (
	"maps"

	helmrelease "helm.sh/helm/v4/pkg/release"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
)

// The helm command applies as the field manager "helm", by the method that a record names. Server-side, it would
// conflict with every field of a release that has another manager, as a HelmRelease does. So the records of such a
// release say client-side, and labelServerSide, which helm copies to its own revisions, keeps the real method.
const (
	helmManager     = "helm"
	labelServerSide = "keelson.dev/server-side"

	methodServerSide = string(releasev1.ApplyMethodServerSideApply)
	methodClientSide = string(releasev1.ApplyMethodClientSideApply)
)

// withRecordedMethod returns a revision as it is to be stored.
func (s *store) withRecordedMethod(stored helmrelease.Releaser) helmrelease.Releaser {
	revision := stored.(*releasev1.Release)
	labels := map[string]string{}
	maps.Copy(labels, revision.Labels)
	delete(labels, labelServerSide)
	revision.Labels = labels
	if !s.otherManager || revision.ApplyMethod != methodServerSide {
		return revision
	}
	labels[labelServerSide] = "true"
	recorded := *revision
	recorded.ApplyMethod = methodClientSide
	return &recorded
}

// restoreMethod gives a revision that was read its real method.
func restoreMethod(stored helmrelease.Releaser) {
	if revision, _ := stored.(*releasev1.Release); revision != nil && revision.Labels[labelServerSide] != "" {
		revision.ApplyMethod = methodServerSide
	}
}

// recordEarlierMethods rewrites the records that another program stored as server-side, since helm rolls back by
// the method of its target. It goes by the history that the action has read.
func (s *store) recordEarlierMethods(keyOf func(revision int) string) {
	for _, stored := range s.history {
		revision := stored.(*releasev1.Release)
		if s.otherManager && revision.ApplyMethod == methodServerSide && revision.Labels[labelServerSide] == "" {
			_ = s.Update(keyOf(revision.Version), revision) // It may have been trimmed, and the next upgrade tries again.
		}
	}
}
