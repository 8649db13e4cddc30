package cluster

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/object"
)

// How many deleted Jobs, and how many printed cells, a connection remembers.
const (
	deletedJobsKept = 1024
	cellsKept       = 8192
)

// DeletedJob returns the last state in which any watch had a Job that is gone, or nil. A Job with a TTL
// of 0 finishes and is deleted between two reads.
func (c *Cluster) DeletedJob(uid types.UID) *object.Object {
	if last, found := c.deletedJobs.Get(uid); found {
		return last.(*object.Object)
	}
	return nil
}

// noteDeleted must come before the feed's readers can find the object gone.
func (c *Cluster) noteDeleted(o *object.Object) {
	if o.Ref().GroupKind() != object.Job {
		return
	}
	if known := c.DeletedJob(o.UID); known == nil || newer(o.ResourceVersion, known.ResourceVersion) {
		c.deletedJobs.Add(o.UID, o)
	}
}
