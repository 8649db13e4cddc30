package manifest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// kustomizeLock serialises builds, because kustomize keeps each build's OpenAPI schema in a global.
var kustomizeLock sync.Mutex

// build is one run of kustomize. It is also the file system that kustomize sees,
// so that every file is checked, and counted against the limits, before kustomize gets it.
type build struct {
	*loader
	readOnlyFiles

	root      place
	roles     map[string]role     // by resolved name
	sources   map[string][]Object // the objects of each resource file as written, by resolved name
	formats   map[string]string   // for each input that may be encrypted, a name that says its format
	addresses map[string]string   // the URL that each added file or repository came from
	objectsIn int
	stderr    *os.File // the real os.Stderr, while that is replaced

	includedBy map[string][]string // the folders whose kustomizations list a folder
	incomplete map[string]bool     // the folders that lack a remote resource

	overlay   *Overlay // set by BuildFS
	generated bool     // the root kustomization is made from the folder's listing
	ownSchema bool     // a kustomization has replaced kustomize's OpenAPI schema

	named        bool // the root is a path that was asked for, not a folder below one
	isComponent  bool // the root is only a part for other kustomizations
	wantsOrigins bool // the root itself asks for origin annotations
	inPlugin     bool // the settings of a plugin are being checked
}

func (l *loader) newBuild(folder place) *build {
	return &build{
		loader: l, root: folder,
		roles: map[string]role{}, sources: map[string][]Object{}, formats: map[string]string{}, addresses: map[string]string{},
		includedBy: map[string][]string{}, incomplete: map[string]bool{},
	}
}

// load builds the folder as its kustomization file says.
func (b *build) load(fileName string) {
	l, file := b.loader, b.root.join(fileName)
	at := Position{File: file.name}
	if b.generated {
		at.File = b.root.name
	}
	before := len(l.problems)
	objects, err := b.run(at)
	for i := range objects {
		objects[i].Root = file.resolved
	}
	switch {
	case l.halted:
	case l.problems[before:].HasErrors():
		// These have a file and a line, and kustomize's error only follows from them. Without one, it has built the sound files.
		l.objects = append(l.objects, objects...)
	case b.isComponent && b.overlay != nil:
		l.problems.Errorf(at, "a Component cannot be built on its own; name it under components")
	case b.isComponent:
		l.problems.Notef(at, "skipped: a Component is used only where a kustomization includes it")
	case err != nil && len(l.remote) > 0 && lacksOtherObject().MatchString(err.Error()):
		l.problems.Warnf(at, "this folder is not built, since it may need an object that was not fetched: %s", b.safeCause(err))
	case err != nil:
		if lacksPatchTarget().MatchString(err.Error()) {
			l.relax = b.foundIncomplete()
		}
		l.problems.Errorf(at, "kustomize: %s", b.safeCause(err))
	default:
		l.objects = append(l.objects, objects...)
	}
}

func (b *build) run(kustomization Position) (objects []Object, err error) {
	kustomizeLock.Lock()
	defer kustomizeLock.Unlock()
	defer b.unmute()
	defer func() {
		// kustomize panics on some malformed input.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
		if b.ownSchema {
			openapi.ResetOpenAPI() // Only then, since the usual one takes long to parse.
		}
	}()
	target := b.root.resolved
	if !filepath.IsAbs(target) {
		// Otherwise a folder named like a Git address would be cloned.
		target = "./" + target
	}
	built, err := krusty.MakeKustomizer(&krusty.Options{
		LoadRestrictions: types.LoadRestrictionsNone,
		PluginConfig:     types.DisabledPluginConfig(),
		Reorder:          krusty.ReorderOptionNone,
	}).Run(b, target)
	if err != nil {
		return nil, err
	}
	for _, r := range built.Resources() {
		object, err := b.object(r, kustomization)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// object converts a built resource, and gives it the lines of the object that it was built from.
func (b *build) object(r *resource.Resource, kustomization Position) (Object, error) {
	origin, err := r.GetOrigin()
	if err != nil {
		return Object{}, err
	}
	if !b.wantsOrigins {
		if err := r.SetOrigin(nil); err != nil {
			return Object{}, err
		}
	}
	data, err := r.MarshalJSON()
	if err != nil {
		return Object{}, err
	}
	object := Object{Unstructured: &unstructured.Unstructured{}, Position: kustomization, folder: b.root}
	if err := utiljson.Unmarshal(data, &object.Object); err != nil {
		return Object{}, err
	}
	if object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName() == "" {
		return Object{}, errNoIdentity
	}
	if origin == nil {
		return object, nil
	}
	if resolved, _, err := b.tree.resolve(filepath.Join(b.root.resolved, origin.Path+origin.ConfiguredIn)); err == nil {
		object.Position = Position{File: b.place(resolved).name}
		object.file, object.folder = resolved, b.place(filepath.Dir(resolved))
		if source, ok := sourceOf(object, b.sources[resolved]); ok {
			object.Position, object.lines = source.Position, source.lines
		}
	}
	return object, nil
}

// sourceOf finds the object of a file that built came from. Origins name only the file, and a build may have
// changed the name and namespace; so it takes the closest match, and none if two are equally close.
func sourceOf(built Object, written []Object) (source Object, found bool) {
	best := 0
	for _, candidate := range written {
		if candidate.GetKind() != built.GetKind() {
			continue
		}
		closeness := 1
		if name := candidate.GetName(); strings.Contains(built.GetName(), name) {
			closeness += 2 * len(name)
			if candidate.GetNamespace() == built.GetNamespace() {
				closeness++
			}
		}
		if closeness >= best {
			source, found, best = candidate, closeness > best, closeness
		}
	}
	return source, found
}

// place names a file of the build by the way from the folder that the user knows.
func (b *build) place(resolved string) place {
	if address := b.addresses[resolved]; address != "" {
		return place{address, resolved}
	}
	if mount, within := b.mountOf(resolved); mount != "" {
		return place{b.addresses[mount] + "//" + within, resolved}
	}
	relative, err := filepath.Rel(b.root.resolved, resolved)
	if err != nil {
		return place{resolved, resolved}
	}
	return place{filepath.Join(b.root.name, relative), resolved}
}

var errNoIdentity = errors.New("the build leaves an object with no apiVersion, kind or name")

// safeCauses match the parts of kustomize's errors that hold only names and paths.
// The rest can quote whole patches and the literals of Secrets.
var safeCauses = lazy.Regexp(strings.Join([]string{
	errNoIdentity.Error(),
	`may not add resource with an already registered id: [^\s']+`,
	`no resource matches strategic merge patch "[^"\s]+"`,
	`failed to find unique target for patch \S+`,
	`\w+ operation does not apply: doc is missing (path|key): "?[^\s:"]+"?`,
	`error in \w+ for path: '[^'\s]+': Unable to (remove nonexistent key|access invalid index)`,
	`testing value /\S* failed`,
	`Unexpected kind: \w{1,12}$`,
	`namespace transformation produces ID conflict`,
	`unable to find patch target "[^"]+"`,
	`resource with name \S+ does not match a config`,
	`wrong node kind: expected \w+ but got \w+`,
	`unable to parse SM or JSON patch`,
	`must specify a target for JSON patch`,
	`does not exist; cannot merge or replace`,
	`behavior must be merge or replace`,
	`invalid literal source`,
	`illegally repeats the key`,
	`nothing selected by \S+`,
	`cannot be mapped to a field`,
	"fieldPath `[^`]+` is missing for replacement source \\S+",
	`unable to find (or create )?field "[^"]+" in replacement target`,
	`cycle detected: candidate root '[^']+' contains visited root '[^']+'`,
	`unable to find one of 'kustomization.yaml'.*? in directory '[^']+'`,
	`Found multiple kustomization files under: \S+`,
	`expected kind (!= )?'\w+' for path '[^']+'`,
	`(kind|apiVersion for \w+) should be [\w./]+( or \w+)?`,
	`kustomization.yaml is empty`,
}, "|"))

func (b *build) safeCause(err error) string {
	if cause := safeCauses().FindString(err.Error()); cause != "" {
		return cause
	}
	if b.overlay != nil {
		return "the build failed with a message that may quote secrets; to see it, run `flux build kustomization --dry-run` with this Kustomization"
	}
	return "the build failed with a message that may quote secrets; to see it, run `kubectl kustomize` on this folder"
}
