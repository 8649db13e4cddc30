package preflight

import (
	"context"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// Masker returns a function that copies an object of the folder, or of one of its charts, as it may be
// shown. It renders again the charts that have secret inputs.
func (f *Folder) Masker(ctx context.Context) func(*object.Object) *unstructured.Unstructured {
	renderings := map[*object.Object]*release.Rendering{}
	var group errgroup.Group
	group.SetLimit(parallelCharts)
	for _, item := range f.Items {
		if rendering := item.Rendering; rendering != nil {
			for _, o := range append(rendering.Everything(), rendering.Tests...) {
				renderings[o] = rendering
			}
			group.Go(func() error {
				rendering.Secrets(ctx)
				return nil
			})
		}
	}
	_ = group.Wait() // A chart that does not render with stand-ins is masked in full.
	return func(o *object.Object) *unstructured.Unstructured {
		if rendering := renderings[o]; rendering != nil {
			return secret.Mask(o.ToUnstructured(), rendering.Secrets(ctx).Comparisons...).Object()
		}
		return secret.Mask(o.ToUnstructured()).Object()
	}
}

// Deployed builds a stored add-on from the cluster's objects alone, and returns the release that it
// asks for, or nil. Like Stored, it is not safe for concurrent use.
func (f *Folder) Deployed(ctx context.Context, stored *Item) *release.Spec {
	env := liveOnlyEnv{observingEnv{folderEnv{f, &Item{Object: stored.Object, Frontend: stored.Frontend}}}}
	unit, _ := addon.Builder(nil).Build(ctx, stored.Frontend, stored.Object, env) // The values are of use without the chart.
	if unit.Release() == nil {
		return nil
	}
	return unit.Release().Spec
}

type liveOnlyEnv struct{ observingEnv }

func (env liveOnlyEnv) Get(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return env.Live(ctx, ref)
}

func (env liveOnlyEnv) Peek(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return env.Live(ctx, ref)
}

// Redact removes the secrets of an item from a message.
func (f *Folder) Redact(item *Item, message string) string {
	found := item.Unit.KnownSecrets(item.Object)
	if item.Rendering != nil {
		found.Add(item.Rendering.Secrets(context.Background()))
	}
	for _, ref := range item.reads {
		if input := f.byRef[ref]; input != nil {
			found.Texts = append(found.Texts, secret.MarkedTexts(input.Object)...)
		}
	}
	if item.confidential {
		found.Texts = append(found.Texts, f.decrypter.Secrets...)
	}
	if item.Object != nil && found.Redact(message) != message {
		found.Public = append(found.Public, secret.Public(item.Object)...)
		for _, member := range item.preview.Members {
			if strings.Contains(message, member.GetName()) {
				found.Public = append(found.Public, secret.Public(object.FromUnstructured(member.Unstructured))...)
			}
		}
	}
	return fault.HideLogins(found.Redact(message))
}
