package release

import (
	"slices"

	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// HasSucceeded reports whether a manifest is that of a Job with a TTL which has run as it is, and succeeded.
// An upgrade or a rollback does not write such a Job, where Helm would create it again.
func HasSucceeded(runs health.JobRuns, manifest *object.Object) bool {
	run := runs[manifest.Ref().Key()]
	return run.Result == health.JobSucceeded && manifest.Expires() && run.Manifest == health.JobDigest(manifest)
}

// jobManifest returns the manifest of a Job of the revision that is no hook, or nil.
func (s *session) jobManifest(ref object.Ref) *object.Object {
	if ref.GroupKind() != object.Job {
		return nil
	}
	if at := slices.IndexFunc(s.contents.Objects, func(o *object.Object) bool { return o.Ref() == ref }); at >= 0 {
		return s.contents.Objects[at]
	}
	return nil
}

// skips reports whether the action leaves out a Job, because it has succeeded.
func (s *session) skips(ref object.Ref) bool {
	manifest := s.jobManifest(ref)
	return manifest != nil && (s.Step == Upgrade || s.Step == Rollback) && !s.mayMove(ref) && HasSucceeded(s.JobRuns, manifest)
}

// watchJobs follows the Jobs with a TTL until the action ends. It comes before they are written, so that
// none can finish and go unseen.
func (s *session) watchJobs(resources kube.ResourceList) {
	for _, info := range resources {
		if ref := refOf(info); ref.GroupKind() == object.Job && ref.Name != "" && objectOf(info).Expires() {
			_, _ = s.jobWatches.Get(s.ctx, ref) // The write and the wait meet any error themselves.
		}
	}
}

// reportJob tells the add-on of a Job that has been written.
func (s *session) reportJob(info *resource.Info) {
	if manifest := s.jobManifest(refOf(info)); manifest != nil && s.JobWritten != nil {
		s.JobWritten(manifest, objectOf(info))
	}
}

// expiredJob judges a Job with a TTL by how it ended, once it is being deleted or is gone. written is the
// server's answer to its write, and live may be nil.
func (s *session) expiredJob(written, live *object.Object, checks *health.Expressions) (result health.Result, expired bool) {
	if !written.Expires() || (live != nil && !live.Deleting()) {
		return health.Result{}, false
	}
	last := live
	if last == nil {
		last = s.Cluster.DeletedJob(written.UID)
	}
	if result, finished := checks.ComputeFinished(last); finished {
		return result, true
	}
	return health.JobRun{Result: health.JobUnknown}.Health(written.Ref()), live == nil
}

func objectOf(info *resource.Info) *object.Object {
	return object.FromUnstructured(info.Object.(*unstructured.Unstructured))
}
