package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

// Kind is Rollout's.
var Kind = keelsonv1.SchemeGroupVersion.WithKind(keelsonv1.RolloutKind)

// ErrNoRollout is wrapped by the error for a Rollout that does not exist.
var ErrNoRollout = errors.New("there is no Rollout")

// Ref names a Rollout.
func Ref(name string) object.Ref { return object.NewRef(Kind.GroupKind(), "", name) }

// Store is the Rollouts of a hub, as the commands see them.
type Store struct{ Hub *cluster.Cluster }

func decodeRollout(u *unstructured.Unstructured) (*keelsonv1.Rollout, error) {
	rollout := &keelsonv1.Rollout{}
	return rollout, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, rollout)
}

// Get reads one Rollout.
func (s Store) Get(ctx context.Context, name string) (*keelsonv1.Rollout, error) {
	live, err := s.fetch(ctx, name)
	if err != nil {
		return nil, err
	}
	return decodeRollout(live)
}

// getForUpdate refuses a Rollout that this Keelson cannot write back whole.
func (s Store) getForUpdate(ctx context.Context, name string) (*keelsonv1.Rollout, error) {
	live, err := s.fetch(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := format.CheckUpdate[keelsonv1.RolloutSpec](live); err != nil {
		return nil, fmt.Errorf("%s: %w", Ref(name), err)
	}
	return decodeRollout(live)
}

func (s Store) fetch(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	live, err := s.Hub.Fetch(ctx, Ref(name), Kind.Version)
	if err != nil {
		return nil, err
	} else if live == nil {
		return nil, fmt.Errorf("%w %s in this context; keelson fleet status lists them", ErrNoRollout, name)
	}
	return live, nil
}

// List reads every Rollout. It works before their CRD is installed.
func (s Store) List(ctx context.Context) (rollouts []*keelsonv1.Rollout, err error) {
	client, err := s.Hub.Client(Ref(""), Kind.Version)
	if cluster.IsNotServed(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list Rollouts: %w", err)
	}
	for i := range list.Items {
		rollout, err := decodeRollout(&list.Items[i])
		if err != nil {
			return nil, err
		}
		rollouts = append(rollouts, rollout)
	}
	return rollouts, nil
}

// Apply stores a Rollout with its folder, and has the clusters that failed tried again. It writes
// nothing if all that is so already.
func (s Store) Apply(ctx context.Context, wanted *keelsonv1.Rollout, folder *Folder) (*keelsonv1.Rollout, error) {
	data, err := folder.encode()
	if err != nil {
		return nil, err
	}
	before, err := s.getForUpdate(ctx, wanted.Name)
	if errors.Is(err, ErrNoRollout) {
		before, err = s.create(ctx, wanted)
	}
	if err != nil {
		return nil, err
	}
	// Content that cannot be read is not replaced.
	if _, err := ReadFolder(ctx, s.Hub, before); format.IsUnreadable(err) {
		return nil, fmt.Errorf("%s: %w", Ref(before.Name), err)
	}
	store, err := content.Open(ctx, s.Hub, &object.Object{TypeMeta: before.TypeMeta, ObjectMeta: before.ObjectMeta})
	if err == nil && before.Spec.Template.Content != content.Digest(data) {
		err = store.Renew(ctx, data)
	}
	if err == nil {
		err = store.Put(ctx, data)
	}
	if err != nil {
		return nil, err
	}
	after, err := s.change(ctx, wanted.Name, func(rollout *keelsonv1.Rollout) error {
		approved := rollout.Spec.Approved
		rollout.Spec = *wanted.Spec.DeepCopy()
		rollout.Spec.Template.Content, rollout.Spec.Approved = content.Digest(data), approved
		rollout.Labels, rollout.Annotations = labels.Merge(rollout.Labels, wanted.Labels), labels.Merge(rollout.Annotations, wanted.Annotations)
		if Count(rollout.Status.Clusters, keelsonv1.ClusterFailed) > 0 {
			rollout.Annotations[keelsonv1.AnnotationRetry] = time.Now().UTC().Format(time.RFC3339Nano)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// The revision before may be about to enter the history.
	inUse := map[string]bool{contentName(after.Name, after.Spec.Template.Content): true}
	inUse[contentName(after.Name, before.Spec.Template.Content)] = true
	for _, revision := range after.Status.History {
		inUse[contentName(after.Name, revision.Template.Content)] = true
	}
	if after.Generation != before.Generation {
		err = store.Sweep(ctx, inUse)
	}
	return after, err
}

// create makes a Rollout without content, since it must exist to own that.
func (s Store) create(ctx context.Context, wanted *keelsonv1.Rollout) (*keelsonv1.Rollout, error) {
	empty := &keelsonv1.Rollout{TypeMeta: wanted.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: wanted.Name}}
	empty.Spec.Clusters = wanted.Spec.Clusters
	o, err := object.FromTyped(empty)
	if err != nil {
		return nil, err
	}
	created, err := apply.Applier{Cluster: s.Hub, Owner: apply.Owner{Manager: apply.Manager}}.Apply(ctx, o.ToUnstructured(), apply.Options{})
	if err != nil {
		return nil, err
	}
	return decodeRollout(created)
}

// Approve lets a wave start with the present revision. Without a name it is the wave that waits.
func (s Store) Approve(ctx context.Context, name, wave string) (*keelsonv1.Rollout, error) {
	return s.change(ctx, name, func(rollout *keelsonv1.Rollout) error {
		revision, status, chosen := RevisionOf(rollout.Spec.Template), rollout.Status, wave
		if chosen == "" {
			if status.Phase != keelsonv1.RolloutAwaitingApproval || status.Revision != revision {
				return fmt.Errorf("no wave of %s waits for approval; to approve one ahead of time, pass --wave", name)
			}
			chosen = status.Wave
		}
		if !slices.ContainsFunc(rollout.Spec.Waves, func(w keelsonv1.Wave) bool { return w.Name == chosen && w.Approval }) {
			return fmt.Errorf("%s has no wave %q that needs approval", name, chosen)
		}
		if !slices.Contains(rollout.Spec.Approved, approval(revision, chosen)) {
			rollout.Spec.Approved = append(rollout.Spec.Approved, approval(revision, chosen))
		}
		return nil
	})
}

// Undo goes back to the last other revision that got through every wave.
func (s Store) Undo(ctx context.Context, name string) (*keelsonv1.Rollout, error) {
	return s.change(ctx, name, Revert)
}

// Revert gives a Rollout the template that Undo would store.
func Revert(rollout *keelsonv1.Rollout) error {
	for _, earlier := range rollout.Status.History {
		if earlier.Revision != RevisionOf(rollout.Spec.Template) {
			rollout.Spec.Template = *earlier.Template.DeepCopy()
			return nil
		}
	}
	return fmt.Errorf("no other revision of %s has completed every wave, so there is none to go back to", rollout.Name)
}

// change updates a Rollout, unless nothing would change. Approvals end with their revision.
func (s Store) change(ctx context.Context, name string, change func(*keelsonv1.Rollout) error) (rollout *keelsonv1.Rollout, err error) {
	// The status of a busy Rollout changes often, and each change is a conflict.
	patient := retry.DefaultRetry
	patient.Steps = 50
	err = retry.RetryOnConflict(patient, func() (err error) {
		if rollout, err = s.getForUpdate(ctx, name); err != nil {
			return err
		}
		before := rollout.DeepCopy()
		if err := change(rollout); err != nil {
			return err
		}
		current := approval(RevisionOf(rollout.Spec.Template), "")
		rollout.Spec.Approved = slices.DeleteFunc(rollout.Spec.Approved, func(a string) bool { return !strings.HasPrefix(a, current) })
		if object.Digest(before) == object.Digest(rollout) {
			return nil
		}
		o, err := object.FromTyped(rollout)
		if err != nil {
			return err
		}
		client, err := s.Hub.Client(o.Ref(), Kind.Version)
		if err != nil {
			return err
		}
		updated, err := client.Update(ctx, o.ToUnstructured(), metav1.UpdateOptions{FieldManager: apply.Manager})
		if err != nil {
			return err
		}
		s.Hub.Remember(updated)
		rollout, err = decodeRollout(updated)
		return err
	})
	return rollout, err
}
