package helmchart

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// inputs reads the objects that a chart refers to. It goes on after a problem, so that everything
// is watched and all problems are reported.
type inputs struct {
	ctx       context.Context
	env       addon.Env
	namespace string
	unit      *addon.Unit

	failures, waits []error
	// lackingValues are the Secrets whose values the chart asks for, and does not get.
	lackingValues []object.Ref
}

func (in *inputs) note(err error, field ...string) {
	if fault.IsWait(err) {
		in.waits = append(in.waits, fault.AtField(err, field...))
	} else if err != nil {
		in.failures = append(in.failures, fault.AtField(err, field...))
	}
}

func (in *inputs) err() error {
	if len(in.failures) > 0 {
		return errors.Join(in.failures...)
	}
	return cmp.Or(in.waits...)
}

// require decodes an object that must exist.
func (in *inputs) require(kind schema.GroupKind, name string, into any, field ...string) bool {
	ref := object.NewRef(kind, in.namespace, name)
	found, err := in.env.Get(in.ctx, ref)
	if found != nil {
		err = fault.Stall(found.Decode(into))
	} else if err == nil {
		err = fault.WaitForMissing(ref)
	}
	in.note(err, field...)
	return err == nil
}

func (in *inputs) warn(message string, field ...string) {
	in.unit.Warnings = append(in.unit.Warnings, addon.Warning{Field: field, Message: message})
}
