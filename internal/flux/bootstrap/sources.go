package bootstrap

import (
	"context"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// StandIn is a local folder that the user has put in the place of a source.
type StandIn struct {
	// Name is how the user asked for it.
	Name    string
	Pattern object.Pattern
	Dir     string
}

// Matches reports whether the folder stands in for an object.
func (s StandIn) Matches(ref object.Ref) bool { return TakesFolder(ref) && s.Pattern.Matches(ref) }

// TakesFolder reports whether an object is a source for which a local folder can stand in.
func TakesFolder(ref object.Ref) bool { return kindOf(ref).TakesFolder() }

func kindOf(ref object.Ref) flux.SourceKind {
	kind, _ := flux.SourceKindOf(ref.GroupKind())
	return kind
}

// IsDerivedSource reports whether an object is a source whose files are cut from those of others.
func IsDerivedSource(ref object.Ref) bool {
	return ref.GroupKind() == fluxapi.ExternalArtifact.GroupKind()
}

// WithoutKubeconfig returns an add-on as if it were for this cluster, and whether it was for another.
func WithoutKubeconfig(o *object.Object) (local *object.Object, remote bool) {
	u := o.ToUnstructured()
	if _, remote, _ = unstructured.NestedFieldNoCopy(u.Object, "spec", "kubeConfig"); !remote {
		return o, false
	}
	unstructured.RemoveNestedField(u.Object, "spec", "kubeConfig")
	return object.FromUnstructured(u), true
}

// Folder is a local folder that stands in for a source.
type Folder struct {
	*source.Folder
	// Dir has no symbolic link in it.
	Dir string
	// Asked is set if a StandIn names the folder, and not if it is the checkout.
	Asked bool
	files *source.Artifact
}

// Tree returns the folder as the artifact of its source, with the files that that includes.
func (f *Folder) Tree(ctx context.Context, env addon.Env, source *object.Object) (*flux.Tree, error) {
	includes, err := flux.ReadIncludes(ctx, env, source)
	if err != nil {
		return nil, err
	}
	if len(includes) > 0 {
		if err := f.Include(includes); err != nil {
			return nil, fault.AtField(err, "spec", "include")
		}
		f.files = f.Artifact()
	}
	return flux.FetchedTree(f.files), nil
}

// TreeWithoutIncludes is Tree with only the folder's own files. It calls missed whenever one is looked for that may be included.
func (f *Folder) TreeWithoutIncludes(repository *object.Object, missed func()) *flux.Tree {
	var paths []string
	for _, include := range flux.IncludesOf(repository) {
		paths = append(paths, source.CleanPath(include.GetToPath()))
	}
	return flux.FetchedTree(f.files.Lacking(paths, missed))
}

// Folders holds the local folders that are open, with the record of what has been read from each.
type Folders map[string]*Folder

// Options say which folders may stand in for sources.
type Options struct {
	StandIns []StandIn
	// Entry is the first path that the user named. The Git checkout that holds it may stand in too, unless it is "".
	Entry string
	// NoCheckout uses the checkout only to learn which of the entry's files belong to a set.
	NoCheckout bool
	// Deploys says that the result is compared with a cluster or written to it.
	Deploys bool
	// Stores says that each source will be stored with the files that its own users read.
	Stores bool
	// Folders, if set, is shared with other checks, so that all store the same files of a local folder.
	Folders Folders
}

// Sources finds the local folders that stand in for sources.
type Sources struct {
	options Options
	// checkout is nil if there is none, or if it is unreadable.
	checkout   *source.Checkout
	unreadable error
	// restricted is set by RestrictCheckout. From then on the checkout stands in only for these branches.
	restricted bool
	branches   []string
	// ofRemote holds the sources that name one of the checkout's remotes.
	ofRemote map[object.Ref]remoteSource
}

// NewSources looks for the checkout, and opens no folder yet.
func NewSources(options Options) *Sources {
	s := &Sources{options: options, ofRemote: map[object.Ref]remoteSource{}}
	if options.Folders == nil {
		s.options.Folders = Folders{}
	}
	if options.Entry != "" {
		s.checkout, s.unreadable = source.FindCheckout(options.Entry)
	}
	return s
}

// FolderFor returns the folder that stands in for an object, or nil.
func (s *Sources) FolderFor(ref object.Ref, u *unstructured.Unstructured) (*Folder, error) {
	if standIn, asked := s.standInFor(ref); asked {
		return s.open(standIn.Dir, true, u)
	}
	if kind := kindOf(ref); IsSynced(u) && kind.TakesFolder() && !kind.Git {
		return s.checkoutForSync(ref, u)
	}
	return s.checkoutFor(ref, u)
}

func (s *Sources) standInFor(ref object.Ref) (StandIn, bool) {
	at := slices.IndexFunc(s.options.StandIns, func(standIn StandIn) bool { return standIn.Matches(ref) })
	if at < 0 {
		return StandIn{}, false
	}
	return s.options.StandIns[at], true
}

// open lists a folder under the ignore rules of a source.
func (s *Sources) open(dir string, asked bool, u *unstructured.Unstructured) (folder *Folder, err error) {
	ignore, _, _ := unstructured.NestedString(u.Object, "spec", "ignore")
	key := object.Digest(dir, asked, ignore)
	if s.options.Stores || len(flux.IncludesOf(object.FromUnstructured(u))) > 0 {
		key += object.RefOf(u).ID()
	}
	if known := s.options.Folders[key]; known != nil {
		return known, nil
	}
	folder = &Folder{Dir: ResolvePath(dir), Asked: asked}
	checkout := s.checkout
	if asked {
		if checkout, err = source.FindCheckout(dir); err != nil {
			return nil, err
		}
	}
	if checkout == nil {
		folder.Folder, err = source.OpenFolder(dir, ignore)
	} else {
		folder.Folder, err = checkout.Folder(folder.Dir, ignore)
	}
	if err != nil {
		return nil, err
	}
	folder.files, s.options.Folders[key] = folder.Artifact(), folder
	return folder, nil
}

// ResolvePath returns the name by which package manifest knows a file: absolute, and without symbolic links.
func ResolvePath(name string) string {
	if absolute, err := filepath.Abs(name); err == nil {
		name = absolute
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	}
	return name
}
