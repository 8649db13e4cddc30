package flux

import (
	"context"
	"fmt"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// MetadataIncludes marks an artifact with files of other sources, whose revision so does not identify it.
const MetadataIncludes = "keelson.dev/includes"

// IncludesOf returns the include of a GitRepository, and nothing for any other object.
func IncludesOf(o *object.Object) []sourcev1.GitRepositoryInclude {
	var repository sourcev1.GitRepository
	if o.Ref().GroupKind() != fluxapi.GitRepository.GroupKind() || o.Decode(&repository) != nil {
		return nil // One of another shape is refused by its own checks.
	}
	return repository.Spec.Include
}

// ReadIncludes returns the files that a source includes, or a wait while any are missing.
func ReadIncludes(ctx context.Context, env addon.Env, o *object.Object) (includes []source.Include, err error) {
	if err := checkIncludeCycle(ctx, env, o, []string{o.Name}, map[string]bool{}); err != nil {
		return nil, fault.AtField(err, "spec", "include")
	}
	for _, wanted := range IncludesOf(o) {
		from := object.NewRef(fluxapi.GitRepository.GroupKind(), o.Namespace, wanted.GitRepositoryRef.Name)
		files, err := Artifact(ctx, env, from)
		if err != nil {
			return nil, fault.AtField(err, "spec", "include")
		}
		name := fmt.Sprintf("%s %s", from.Kind, from.Name)
		includes = append(includes, source.Include{Name: name, Files: files, From: source.CleanPath(wanted.GetFromPath()), To: source.CleanPath(wanted.GetToPath())})
	}
	return includes, nil
}

// checkIncludeCycle refuses a way back to the first of path, along which each artifact would change the next without end.
func checkIncludeCycle(ctx context.Context, env addon.Env, o *object.Object, path []string, seen map[string]bool) error {
	for _, wanted := range IncludesOf(o) {
		name := wanted.GitRepositoryRef.Name
		further := append(slices.Clip(path), name)
		if name == path[0] {
			return fault.Stallf("it includes itself (%s)", strings.Join(further, " -> "))
		} else if seen[name] {
			continue
		}
		seen[name] = true
		next, err := env.Get(ctx, object.NewRef(fluxapi.GitRepository.GroupKind(), o.Namespace, name))
		if next != nil {
			err = checkIncludeCycle(ctx, env, next, further, seen)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
