package addon

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/object"
)

// LeaveOut lists, between commas, the kinds whose objects may be left out while the cluster lacks their CRD. Each is
// written as Kind or Kind.group, in any case.
type LeaveOut string

// LeaveOutOf returns a list of kinds, with those of an object's annotation. The object may be nil.
func LeaveOutOf(o *object.Object, kinds ...string) LeaveOut {
	list := LeaveOut(strings.Join(kinds, ","))
	if o == nil {
		return list
	}
	return list.And(LeaveOut(o.Annotations[keelsonv1.AnnotationLeaveOut]))
}

// And joins two lists.
func (l LeaveOut) And(other LeaveOut) LeaveOut {
	if l == "" || other == "" {
		return l + other
	}
	return l + "," + other
}

// Accepts reports whether an object may be left out, by the list or by its own annotation.
func (l LeaveOut) Accepts(o *object.Object) bool {
	return slices.ContainsFunc(strings.Split(string(l.And(LeaveOutOf(o))), ","), func(name string) bool { return namesKind(name, o.Ref().GroupKind()) })
}

func namesKind(name string, kind schema.GroupKind) bool {
	name = strings.TrimSpace(name)
	return strings.EqualFold(name, kind.Kind) || strings.EqualFold(name, kind.String())
}

// LeaveOutAdvice is the way out for objects that are left out without consent.
func LeaveOutAdvice(objects ...*object.Object) string {
	var kinds []string
	for _, o := range objects {
		kinds = append(kinds, o.Ref().GroupKind().String())
	}
	slices.Sort(kinds)
	return fmt.Sprintf("install the CRD, or allow the omission from now on with keelson apply --leave-out %s (or the annotation %s)",
		strings.Join(slices.Compact(kinds), ","), keelsonv1.AnnotationLeaveOut)
}

// EditLeaveOut returns a stored list with the named kinds, and without those whose name ends in "-". It refuses a
// kind that no set would leave out.
func EditLeaveOut(frontends []Frontend, stored, edits []string) ([]string, error) {
	result := slices.Clone(stored)
	for _, edit := range edits {
		name, withdrawn := strings.CutSuffix(edit, "-")
		var known, named []string
		for _, frontend := range frontends {
			for _, kind := range frontend.API().Unserved {
				known = append(known, kind.Kind)
				if namesKind(name, kind) {
					named = append(named, kind.String())
				}
			}
		}
		if len(named) == 0 {
			slices.Sort(known)
			return nil, fmt.Errorf("--leave-out %q: only these kinds can be left out: %s", edit, strings.Join(slices.Compact(known), ", "))
		}
		result = slices.DeleteFunc(result, func(kind string) bool { return slices.Contains(named, kind) })
		if !withdrawn {
			result = append(result, named...)
		}
	}
	if len(result) == 0 {
		return nil, nil
	}
	slices.Sort(result)
	return slices.Compact(result), nil
}
