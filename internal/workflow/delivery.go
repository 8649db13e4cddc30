package workflow

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/rest"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// requestFor returns the request that applies a fleet's delivery. Its local files come only from the
// delivery, so that no stored manifest can make a hub read its own disk.
func requestFor(d *fleet.Delivery, options preflight.Options) ApplyRequest {
	plain, encrypted := d.Split()
	options = options.OnlyFor(plain)
	options.Namespace, options.Set, options.Prune = d.Namespace, d.Name, d.Prune
	options.Packed = func(name string) []byte { return d.Files[name] }
	// fleet apply has checked the default namespace on the hub.
	return ApplyRequest{
		Options: options, Rollout: d.Origin(), Explicit: Explicit{Name: d.TakeOwnership, Namespace: true},
		Encrypted: encrypted, TakeOwnership: d.TakeOwnership,
	}
}

// pack is a fleet.PackFunc. It refuses a delivery whose ManifestWorks would show a secret, since the
// command has checked only the clusters that it saw, with the variables that they had then.
func (s Settings) pack(ctx context.Context, d *fleet.Delivery) (*keelsonv1.AddonSet, []*object.Object, error) {
	plain, _ := d.Split()
	problems, err := preflight.CheckExposed(ctx, preflight.Options{
		Frontends: Frontends(s), Namespace: d.Namespace, Set: d.Name, Packed: func(name string) []byte { return d.Files[name] },
	}, plain)
	if problems.HasErrors() {
		return nil, nil, fleet.Explain(problems)
	} else if err != nil {
		return nil, nil, err
	}
	request := requestFor(d, preflight.Options{Frontends: Frontends(s), Offline: true})
	folder, err := preflight.Admit(ctx, request.Options)
	if err != nil {
		return nil, nil, err
	}
	if err := fleet.Explain(folder.Problems); err != nil {
		return nil, nil, err
	}
	stored := request.forStore(folder)
	if d.TakeOwnership { // The hub cannot see which objects other sets have.
		stored.Take = object.Union(object.Refs(stored.Objects))
	}
	return addonset.Bundle(stored, fleet.ChunkSize)
}

// memberSession returns a session for one cluster of a fleet.
func (s Settings) memberSession(report Reporter) *Session {
	s.Rollout.Context = nil // What a cluster holds must not reach the command's other contexts.
	return NewSession(s, report)
}

func (s *Session) checkDelivery(ctx context.Context, d *fleet.Delivery) (*Apply, error) {
	change, err := s.CheckApply(ctx, requestFor(d, preflight.Options{Frontends: s.Frontends, Helm: s.Helm, Cluster: s.Cluster}))
	if invalid, ok := errors.AsType[*InvalidError](err); ok {
		return nil, fleet.Explain(invalid.Errors)
	}
	return change, err
}

// push is a fleet.ApplyFunc.
func (s Settings) push(ctx context.Context, config *rest.Config, d *fleet.Delivery, progress func(string)) error {
	report := &pushReporter{set: addonset.Ref(d.Name), progress: progress}
	session := s.memberSession(report)
	// The connection outlasts the work, which has statuses to write when it is cut short.
	connection, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	unhook := context.AfterFunc(ctx, disconnect)
	err := session.Connect(connection, config)
	unhook()
	if err != nil {
		return err
	}
	change, err := session.checkDelivery(ctx, d)
	if err != nil {
		return err
	}
	_, err = change.Run(ctx)
	switch {
	case err == nil, report.cause == "":
		return err
	case errors.Is(err, errStalled):
		return errors.New(report.cause)
	}
	return fmt.Errorf("%w: %s", err, report.cause)
}

// pushReporter passes on why a cluster's set is not ready, which is all that a Rollout's status has room for.
type pushReporter struct {
	silent
	set      object.Ref
	progress func(string)
	stored   bool
	cause    string
}

func (r *pushReporter) Progress(rows []engine.Row) {
	if !r.stored {
		r.stored = true
		r.progress("stored")
	}
	if row := find(rows, r.set); row != nil && !row.Ready && row.Message != "" && row.Message != r.cause {
		r.cause = row.Message
		r.progress(r.cause)
	}
}

// silent is a Reporter that drops everything.
type silent struct{}

func (silent) Progress([]engine.Row)             {}
func (silent) Note(string)                       {}
func (silent) Step(string)                       {}
func (silent) Warning(string)                    {}
func (silent) Problems(manifest.Problems)        {}
func (silent) Finished([]engine.Row, bool, bool) {}
