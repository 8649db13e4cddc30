package rehearsal

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// env is an add-on's Env, with stand-ins for what that lacks.
type env struct {
	addon.Env
	standIns *StandIns
	// read holds the add-on's object and its inputs. Only what they name gets a stand-in: an object that a
	// front end looks for by itself is one that it can do without.
	read []*object.Object
}

// preflightEnv is an env that is still an addon.PreflightEnv.
type preflightEnv struct {
	*env
	inner addon.PreflightEnv
}

func (e preflightEnv) Locate(source object.Ref, file string) (shown, local string) {
	return e.inner.Locate(source, file)
}

func (s *StandIns) wrap(inner addon.Env, o *object.Object) addon.Env {
	wrapped := &env{Env: inner, standIns: s, read: []*object.Object{o}}
	if checking, ok := inner.(addon.PreflightEnv); ok {
		return preflightEnv{wrapped, checking}
	}
	return wrapped
}

// StandIns implements addon.StandInEnv.
func (e *env) StandIns() addon.StandIns {
	return addon.StandIns{Variables: e.standIns.current().variables, Assume: e.standIns.Assume}
}

func (e *env) Get(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return e.orStandIn(ctx, ref, e.Env.Get)
}

func (e *env) Peek(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return e.orStandIn(ctx, ref, e.Env.Peek)
}

func (e *env) orStandIn(ctx context.Context, ref object.Ref, get func(context.Context, object.Ref) (*object.Object, error)) (*object.Object, error) {
	found, err := get(ctx, ref)
	if found != nil {
		e.read = append(e.read, found)
	}
	if kind := ref.GroupKind(); found != nil || err != nil || (kind != object.Secret && kind != object.ConfigMap) {
		return found, err
	}
	if !slices.ContainsFunc(e.read, func(o *object.Object) bool { return mentions(o, ref.Name) }) || !e.standIns.standsInFor(ref) {
		return nil, nil
	}
	e.standIns.Assume(ref, onlyInRealCluster)
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(ref.GroupKind().WithVersion("v1"))
	u.SetNamespace(ref.Namespace)
	u.SetName(ref.Name)
	u.SetLabels(map[string]string{addon.LabelStandIn: "true"})
	return object.FromUnstructured(u), nil
}

const onlyInRealCluster = "has a stand-in, because no manifest has it"

func (e *env) Content(ctx context.Context, name string) ([]byte, error) {
	if data, packed := e.standIns.current().content[name]; packed {
		return data, nil
	}
	return e.Env.Content(ctx, name)
}
