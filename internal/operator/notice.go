package operator

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/lease"
)

const (
	// annotationNotice on the lease holds a Notice.
	annotationNotice   = "keelson.dev/operator"
	noticeFormat       = 1
	noticePollInterval = 200 * time.Millisecond
	// annotationNudge on the lease has the operator look for originals whenever its value changes.
	annotationNudge = "keelson.dev/look-for-rivals"
)

// Notice is what the leading operator says of itself.
type Notice struct {
	Format int    `json:"format"`
	Holder string `json:"holder"`
	// Flags are those of `keelson run`.
	Flags []string `json:"flags,omitempty"`
	// StandsAside names the APIs that it leaves to their original controllers.
	StandsAside []string `json:"standsAside,omitempty"`
}

func (o *Operator) publish(ctx context.Context, options engine.Options) error {
	text, err := json.Marshal(Notice{noticeFormat, o.self.Identity(), o.Flags, slices.Sorted(maps.Keys(options.Originals))})
	if err == nil {
		_, err = options.Cluster.PatchMetadata(ctx, lease.Ref, metav1.ObjectMeta{Annotations: map[string]string{annotationNotice: string(text)}})
	}
	return err
}

// readNotice returns an empty Notice for a lease that has none.
func readNotice(stored metav1.Object) (notice Notice, err error) {
	if text := stored.GetAnnotations()[annotationNotice]; text != "" {
		record := format.Record{Name: "annotation " + annotationNotice + " of " + lease.Ref.String(), Version: noticeFormat, Repair: "restart the operator"}
		err = record.Decode([]byte(text), &notice)
	}
	return notice, err
}

// CurrentNotice returns that of the operator which holds the lease, or nil if none does. It waits
// for one that has only just won it.
func CurrentNotice(ctx context.Context, c *cluster.Cluster) (*Notice, error) {
	for {
		holder, held, err := lease.CurrentHolder(ctx, c)
		if !held || holder.Role != lease.RoleOperator {
			return nil, err
		}
		stored, err := c.Fetch(ctx, lease.Ref, "")
		if stored == nil {
			return nil, err
		}
		notice, err := readNotice(stored)
		if err != nil {
			return nil, err
		}
		if notice.Holder == holder.Identity() {
			return &notice, nil
		}
		if !pause(ctx, noticePollInterval) {
			return nil, context.Cause(ctx)
		}
	}
}

// Nudge spares the operator the wait for its next look at the original controllers, and returns
// once it stands aside for none of the APIs, or no operator is running.
func Nudge(ctx context.Context, c *cluster.Cluster, apis []string) error {
	for nudged := false; ; nudged = true {
		notice, err := CurrentNotice(ctx, c)
		if notice == nil || !slices.ContainsFunc(notice.StandsAside, func(api string) bool { return slices.Contains(apis, api) }) {
			return err
		}
		if !nudged {
			now := time.Now().UTC().Format(time.RFC3339Nano)
			if _, err := c.PatchMetadata(ctx, lease.Ref, metav1.ObjectMeta{Annotations: map[string]string{annotationNudge: now}}); err != nil {
				return err
			}
		}
		if !pause(ctx, noticePollInterval) {
			return context.Cause(ctx)
		}
	}
}

func watchForNudges(ctx context.Context, c *cluster.Cluster, nudged func()) {
	last := ""
	// After a failure the regular look still comes.
	_ = c.Until(ctx, func(view *cluster.View, _ func()) (bool, error) {
		stored, err := view.Get(ctx, lease.Ref)
		if stored != nil && stored.Annotations[annotationNudge] != last {
			last = stored.Annotations[annotationNudge]
			nudged()
		}
		return false, err
	})
}
