package preflight

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sops"
)

// folderEnv lets a front end read the folder, and behind it the cluster if there is one.
type folderEnv struct {
	*Folder
	item *Item
}

func (env folderEnv) Get(ctx context.Context, ref object.Ref) (*object.Object, error) {
	item := env.look(ref)
	switch {
	case item == nil:
		live, err := env.Live(ctx, ref)
		if live != nil && env.byRef[ref] == nil && env.prunes(live, env.item) {
			return nil, nil
		}
		return live, err
	case item.invalid:
		return nil, fault.Waitf("is not checked in full, because %s has errors", ref)
	case !item.tentative || item.Frontend != nil:
		return item.Object, nil
	}
	// A Kustomization can tell the names of encrypted variables, and says itself which stay unknown.
	_, previews := env.item.Frontend.(addon.Previewer)
	if live, err := env.Live(ctx, ref); previews && (live != nil || err != nil) {
		return live, err
	} else if !previews && sops.IsEncrypted(item.source.Unstructured) {
		return nil, fault.Waitf("is not checked in full, because %s stays encrypted", ref)
	}
	env.item.guessed = env.item.guessed || !previews
	return item.Object, nil
}

// look notes what an add-on is built from, and returns the folder's item of that name, or nil.
func (env folderEnv) look(ref object.Ref) *Item {
	item, reader := env.byRef[ref], env.item
	reader.reads = append(reader.reads, ref)
	if reader.saw == nil {
		reader.saw = map[object.Ref]*object.Object{}
	}
	reader.saw[ref] = nil
	if item == nil || item.isBelow(reader) {
		return nil // A set is built from what its members are, not from what it has in mind for them.
	}
	reader.saw[ref] = item.Object
	return item
}

func (env folderEnv) Find(ctx context.Context, _ cluster.Query, ref object.Ref) (*object.Object, error) {
	return env.Get(ctx, ref)
}

func (env folderEnv) HasCluster() bool { return env.options.Cluster != nil }

func (env folderEnv) Previous() any { return env.memos[env.item.Object.Ref()] }

func (env folderEnv) Stored(ctx context.Context) (*object.Object, error) {
	return env.Live(ctx, env.item.Object.Ref())
}

func (env folderEnv) Live(ctx context.Context, ref object.Ref) (*object.Object, error) {
	if env.options.Cluster == nil {
		return nil, nil
	}
	if env.isServed(ref.GroupKind()) {
		// One list answers for every add-on that asks about an object of this kind.
		return env.view().Find(ctx, cluster.Query{Kind: ref.GroupKind()}, ref)
	}
	live, err := env.options.Cluster.Fetch(ctx, ref, "")
	if live == nil {
		return nil, err
	}
	return object.FromUnstructured(live), nil
}

func (env folderEnv) Peek(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return env.Get(ctx, ref)
}

func (env folderEnv) List(ctx context.Context, query cluster.Query) (found []*object.Object, err error) {
	selector, err := labels.Parse(query.Labels)
	if err != nil {
		return nil, err
	}
	if env.options.Cluster != nil {
		found, err = env.view().List(ctx, query)
		found = slices.DeleteFunc(found, func(o *object.Object) bool {
			pruned := env.byRef[o.Ref()] == nil && env.prunes(o, env.item)
			if pruned {
				env.look(o.Ref()) // Its absence is an input.
			}
			return pruned || env.byRef[o.Ref()] != nil
		})
	}
	for _, item := range env.Items {
		o := item.Object
		if o.Ref().GroupKind() == query.Kind && !item.invalid && selector.Matches(labels.Set(o.Labels)) &&
			(query.Namespace == "" || query.Namespace == o.Namespace) && (query.Name == "" || query.Name == o.Name) {
			found = append(found, o)
		}
	}
	return found, err
}

func (f *Folder) view() *cluster.View {
	if f.reader == nil {
		f.reader = f.options.Cluster.NewView(func() {})
	}
	return f.reader
}

// PermitRead refuses nothing, since the folder may be about to grant the right.
func (env folderEnv) PermitRead(context.Context, object.Ref, object.Ref) error { return nil }

func (env folderEnv) APIs() *cluster.APIs { return env.apis }

func (env folderEnv) Artifact(ctx context.Context, ref object.Ref) (any, error) {
	item := env.look(ref)
	if item == nil {
		stored, err := env.Live(ctx, ref)
		if err != nil {
			return nil, err
		} else if stored == nil {
			return nil, fault.WaitForMissing(ref)
		}
		if item = env.outsiders[ref]; item == nil {
			item = &Item{Object: stored, Frontend: env.frontendOf(ref.GroupKind())}
			env.outsiders[ref] = item
		}
	}
	if env.mayFetch(env.item) {
		env.resolve(ctx, item)
	}
	env.build(ctx, item)
	if item.lacksIncludes && item.err == nil {
		return env.artifactWithoutIncludes(item), nil
	}
	return item.artifact()
}

func (item *Item) artifact() (any, error) {
	switch {
	case item.Unit != nil && item.Unit.Artifact() != nil:
		return item.Unit.Artifact(), nil
	case errors.Is(item.err, addon.ErrNotFetched):
		return nil, addon.ErrNotFetched
	}
	return nil, fault.Waitf("waits for %s, which is not ready", item.Object.Ref())
}

func (env folderEnv) Content(ctx context.Context, name string) ([]byte, error) {
	if data, ok := env.Folder.Content[name]; ok {
		return data, nil
	} else if b := env.options.Bundle; b != nil && b.Content[name] != nil {
		return b.Content[name], nil
	} else if env.options.Cluster == nil {
		return nil, addon.ErrNotFetched
	}
	return content.Read(ctx, env.options.Cluster, name)
}

func (env folderEnv) APIServer() (string, []byte) {
	if env.options.Cluster == nil {
		return "", nil
	}
	return env.options.Cluster.Server()
}

func (env folderEnv) TokenIssuer() cluster.TokenIssuer {
	if env.options.Cluster == nil {
		return nil
	}
	return env.options.Cluster
}

func (env folderEnv) Observing() bool { return env.options.Offline || !env.mayFetch(env.item) }
