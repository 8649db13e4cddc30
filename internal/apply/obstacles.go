package apply

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// An obstacle is a live field that the manifest lacks and that is invalid beside the manifest's: a probe's other
// handler, a valueFrom beside a value, the rollingUpdate of a strategy that is now Recreate. No schema tells
// which fields exclude each other, so the server is asked, by dry runs.

// maxTrials bounds the dry runs of one search for obstacles.
const maxTrials = 60

// mayBeObstructed reports whether validation or a webhook has refused an object for its content.
func mayBeObstructed(err error) bool {
	return (apierrors.IsInvalid(err) || isDenial(err)) && !fault.SaysImmutable(err.Error())
}

// isDenial reports whether an error is that of an admission webhook or policy.
func isDenial(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "denied the request") || strings.Contains(err.Error(), "denied request"))
}

// complaints lists what a refusal finds wrong.
func complaints(err error) (all []string) {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			all = append(all, cause.Field+" "+string(cause.Type))
		}
	}
	if len(all) == 0 && err != nil {
		return []string{err.Error()}
	}
	return all
}

// suspects returns the fields that may be obstacles, by their parents: those beside a field that the update
// changes and, with edits, all that people have added. The keys of a Secret or ConfigMap exclude nothing.
func (u *update) suspects(leftovers *fieldpath.Set, edits bool) (groups [][]fieldpath.Path) {
	if kind := object.RefOf(u.live).GroupKind(); kind == object.Secret || kind == object.ConfigMap {
		return nil
	}
	u.root.walk(func(n node, children []node) bool {
		if n.want == nil || n.inMetadata() {
			return false
		}
		changes := slices.ContainsFunc(children, func(child node) bool { return child.changes() || leftovers.Has(child.path) })
		var group []fieldpath.Path
		for _, child := range children {
			byHand := func(entry managedFields) bool {
				return isEditor(entry.Manager) && hasAtOrBelow(entry.fields, child.path)
			}
			if child.extra() && !leftovers.Has(child.path) && (changes || (edits && slices.ContainsFunc(u.others, byHand))) {
				group = append(group, child.path)
			}
		}
		if len(group) > 0 {
			groups = append(groups, group)
		}
		return true
	})
	slices.SortStableFunc(groups, func(a, b []fieldpath.Path) int { return len(b[0]) - len(a[0]) })
	return groups
}

// changes reports whether the manifest adds a path, or gives it another value as a whole.
func (n node) changes() bool {
	return n.missing() || (n.want != nil && len(n.children()) == 0 && !comparison{}.holds(n.want, n.have))
}

// trial has the server judge the update without some paths.
type trial func(without *fieldpath.Set) (*unstructured.Unstructured, error)

// findObstacles returns a smallest set of suspects without which the server takes the update, and the object that it
// would then store. If there is none it returns refusal, the answer to the update without its leftovers.
func (u *update) findObstacles(leftovers *fieldpath.Set, refusal error, try trial) ([]fieldpath.Path, *unstructured.Unstructured, error) {
	groups := u.suspects(leftovers, !isDenial(refusal))
	all := slices.Concat(groups...)
	steps := append([][]fieldpath.Path{all}, groups...)
	steps = slices.AppendSeq(steps, slices.Chunk(all, 1))

	var removed []fieldpath.Path
	var result *unstructured.Unstructured
	wrong := complaints(refusal)
	for i, step := range steps[:min(len(steps), maxTrials)] {
		step = slices.DeleteFunc(slices.Clone(step), fieldpath.NewSet(removed...).Has)
		if len(step) == 0 {
			continue
		}
		stored, err := try(leftovers.Union(fieldpath.NewSet(slices.Concat(removed, step)...)))
		if err != nil && !apierrors.IsInvalid(err) && !isDenial(err) {
			return nil, nil, err
		}
		left := complaints(err)
		if len(left) < len(wrong) && (err == nil || i > 0) {
			removed, result, wrong = append(removed, step...), stored, left
		}
		// If removing every suspect mends nothing, the manifest is at fault.
		hopeless := i == 0 && !slices.ContainsFunc(wrong, func(complaint string) bool { return !slices.Contains(left, complaint) })
		if err == nil || hopeless {
			break
		}
	}
	if len(wrong) > 0 {
		return nil, nil, refusal
	}
	// A default comes back by itself. Any other field is put back, and stays if the server takes that.
	removed = slices.DeleteFunc(removed, func(path fieldpath.Path) bool {
		return reflect.DeepEqual(valueAt(result.Object, path), valueAt(u.live.Object, path))
	})
	for _, path := range slices.Backward(slices.Clone(removed)) {
		rest := slices.DeleteFunc(slices.Clone(removed), path.Equals)
		if len(rest) == 0 {
			break
		}
		stored, err := try(leftovers.Union(fieldpath.NewSet(rest...)))
		if err == nil {
			removed, result = rest, stored
		} else if !apierrors.IsInvalid(err) && !isDenial(err) {
			return nil, nil, err
		}
	}
	return removed, result, nil
}

// yield leaves an obstacle with the controller that set it, unless the manifest is new there, by taking out of the
// manifest what it displaced. It reports whether it took anything out. held says that a controller keeps an
// obstacle which displaced nothing.
func (u *update) yield(obstacles []fieldpath.Path) (yielded, held bool) {
	manifest := u.manifest.DeepCopy()
	u.root.walk(func(n node, children []node) bool {
		for _, obstacle := range children {
			at := slices.IndexFunc(u.others, func(entry managedFields) bool {
				return u.owner.isController(entry) && hasAtOrBelow(entry.fields, obstacle.path)
			})
			if at < 0 || u.owner.Exclusive || !slices.ContainsFunc(obstacles, obstacle.path.Equals) {
				continue
			}
			displaced := slices.DeleteFunc(slices.Clone(children), func(child node) bool { return !child.missing() })
			held = held || (len(displaced) == 0 && u.last.same)
			if slices.ContainsFunc(children, func(child node) bool { return child.changes() && u.last.isNew(u.whole.Object, child.path) }) {
				continue
			}
			for _, child := range displaced {
				if valueAt(manifest.Object, child.path) != nil {
					removeAt(manifest.Object, child.path)
					u.kept, yielded = append(u.kept, keptField(u.others[at].Manager, child.path, u.others[at].Manager != hookManager)), true
				}
			}
		}
		return n.want != nil
	})
	u.send(manifest)
	return yielded, held
}
