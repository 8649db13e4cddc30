package preflight

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/substitute"
)

// forgottenIn returns the variables that an object uses, that the bundle was made with, and that the command lacks.
func (f *Folder) forgottenIn(u *unstructured.Unstructured) []string {
	b := f.options.Bundle
	if b == nil || len(b.Variables) == 0 {
		return nil
	}
	forgotten := func(name string) bool {
		_, given := f.variables[name]
		return !given && slices.Contains(b.Variables, name)
	}
	// An expression that cannot be read is for replaceVariables to report.
	result, _ := substitute.Variables{Values: f.variables, Exact: true, Lenient: true, Unknown: forgotten}.Apply(u.Object)
	return slices.Compact(slices.Sorted(slices.Values(result.Left)))
}

func forgottenError(names []string) error {
	return errors.New("it uses variables that the bundle was made with, and a bundle holds no values; pass --var " + strings.Join(names, "=VALUE --var ") + "=VALUE")
}

// lacksVariables refuses an object of the entry that uses a forgotten variable, even with a default. An add-on
// that builds files may define the variable itself, which checkLeftVariables decides.
func (f *Folder) lacksVariables(source manifest.Object) bool {
	if _, builds := f.frontendOf(source.GroupVersionKind().GroupKind()).(addon.Previewer); builds || substitute.OptsOut(source.Unstructured) || f.entry.Excludes(source) {
		return false
	}
	names := f.forgottenIn(source.Unstructured)
	if len(names) > 0 {
		f.Problems.Errorf(source.Position, "%s: %v", object.RefOf(source.Unstructured), forgottenError(names))
	}
	return len(names) > 0
}

// checkLeftVariables refuses an add-on of the entry that uses a forgotten variable, unless its build has replaced that.
func (f *Folder) checkLeftVariables() {
	for _, item := range f.Items {
		if item.Parent != nil || item.Frontend == nil || substitute.OptsOut(item.source.Unstructured) {
			continue
		}
		members := item.preview.Members
		left := slices.DeleteFunc(f.forgottenIn(item.source.Unstructured), func(name string) bool {
			keeps := func(member addon.Previewed) bool { return slices.Contains(f.forgottenIn(member.Unstructured), name) }
			return len(members) > 0 && !slices.ContainsFunc(members, keeps)
		})
		if len(left) > 0 {
			f.report(item, manifest.Error, forgottenError(left))
		}
	}
}
