package addon

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/object"
)

// StandIns is what takes the place of things that only the real cluster has.
type StandIns struct {
	// Variables are for those that a missing or encrypted object would define.
	Variables map[string]string
	// SingleValues has a Helm value of a missing or encrypted Secret be object.StandIn, so that a chart which requires it renders.
	SingleValues bool
	// Assume is set in a rehearsal, where a front end goes on with object.StandIn for any value that it
	// cannot know. The message completes a sentence that begins with the object's name.
	Assume func(ref object.Ref, message string)
}

// StandInEnv is an Env without the real cluster.
type StandInEnv interface {
	Env
	StandIns() StandIns
}

// StandInsOf is zero for the Env of a real cluster.
func StandInsOf(env Env) StandIns {
	if without, ok := env.(StandInEnv); ok {
		return without.StandIns()
	}
	return StandIns{}
}

// LabelStandIn marks an empty object that a rehearsal offers in place of a missing one. It has every key.
const LabelStandIn = "keelson.dev/stand-in"

func hasStandIns(o *object.Object) bool {
	return o.Labels[LabelStandIn] != "" || slices.Contains(object.SecretValues(o), object.StandIn)
}

// IsStandIn reports whether the text that an object has under some key is a rehearsal's stand-in, and so no Helm values.
func IsStandIn(env Env, holder metav1.Object, text string) bool {
	return StandInsOf(env).Assume != nil && (holder.GetLabels()[LabelStandIn] != "" || text == object.StandIn)
}

// Builder comes between a front end and its caller. A nil one only asks the front end.
type Builder func(ctx context.Context, frontend Frontend, o *object.Object, env Env) (*Unit, error)

// Build is the front end's, as the builder has it, and with the add-on's bundle in place of the servers if it has one.
func (b Builder) Build(ctx context.Context, frontend Frontend, o *object.Object, env Env) (*Unit, error) {
	build := func(ctx context.Context) (*Unit, error) {
		if b == nil {
			return frontend.Build(ctx, o, env)
		}
		return b(ctx, frontend, o, env)
	}
	return buildFromBundle(ctx, o, env, build)
}
