package release

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// activeActions bounds the actions that are not waiting, and with them memory.
const activeActions = 16

// Helm renders and runs releases for a whole process.
type Helm struct {
	// RenderTimeout starts as the constant of that name.
	RenderTimeout time.Duration

	holder      string
	renderSlots chan struct{}
	actionSlots chan struct{}
	kept        sync.Map // render key to *Rendering
}

// New returns a Helm that names holder on the revisions that it has pending.
func New(holder string) *Helm {
	return &Helm{
		RenderTimeout: RenderTimeout, holder: holder,
		renderSlots: make(chan struct{}, 2*runtime.GOMAXPROCS(0)), actionSlots: make(chan struct{}, activeActions),
	}
}

// Action is one step, with all that it needs.
type Action struct {
	Step    Step
	Addon   object.Ref
	Cluster *cluster.Cluster
	Spec    *Spec
	// Record is nil if there is no release yet.
	Record *Record
	// Rendering is needed to adopt, install and upgrade, and for the spec's RollbackTo.
	Rendering *Rendering
	Count     FailureCount
	Pruner    apply.Pruner
	// Moves gives the present owner of each object that may move into the release. Such an object is
	// handed over when it is about to be written, by which time the stored revision lists it.
	Moves map[object.Ref]apply.Owner
	// Replaced are the releases that this one replaces. Their objects move too.
	Replaced []Installed
	// Successor is set to uninstall a replaced release. Its objects stay.
	Successor *Installed
	// NeverReady is for the Note.
	NeverReady int
	// Foreign says that no add-on has installed or adopted the release.
	Foreign bool
	// Secrets are kept out of the action's error and the revision's description, as is whatever
	// the release has of its own secret inputs.
	Secrets []string
	// CreateNamespace is set when the spec asks for it and it is missing.
	CreateNamespace bool
	// SharedKinds gives another add-on that defines a kind of the crds folder too.
	SharedKinds map[schema.GroupKind]object.Ref
	// Health replaces the usual rules of the wait for some kinds.
	Health *health.Expressions
	// JobRuns are the add-on's. JobWritten, if set, gets each Job that is no hook, with the server's answer to its write.
	JobRuns    health.JobRuns
	JobWritten func(manifest, answer *object.Object)
	// Progress is told what the action waits for.
	Progress func(wait error)
	// Applied, if set, is called once the revision's objects are written. It gets those that the revision drops,
	// and that may keep the new ones from getting ready.
	Applied func(dropped []object.Ref)
}

// Result is how an action ended.
type Result struct {
	Err   error
	Count FailureCount
	// Reader holds the revision that was written, to save reading it back.
	Reader Reader
}

// Run takes a step. Cancelling ctx ends it at the next request or wait, and leaves a revision that
// is marked as interrupted.
func (h *Helm) Run(ctx context.Context, a Action) Result {
	select {
	case h.actionSlots <- struct{}{}:
		defer func() { <-h.actionSlots }()
	case <-ctx.Done():
		return Result{Err: context.Cause(ctx), Count: a.Count}
	}
	s := newSession(ctx, h, a)
	defer s.jobWatches.Close()
	err := s.adviseOnReplaced(fault.Survive(s.run))
	if err == nil {
		err = s.recordError()
	}
	if err != nil && s.failure != nil {
		err = fault.WithCause(fault.CauseOf(s.failure), fault.WithLog(err, fault.Log(s.failure)))
	}
	if err != nil {
		// Helm keeps only the text of some of the API server's errors.
		err = fault.WithCause(fault.CauseInText(err.Error()), err)
	}
	if err != nil && !s.stored && ctx.Err() == nil && !transient(err) && !fault.IsWait(err) {
		err = fault.Stall(err)
	}
	if err = advise(err); err != nil {
		err = redactedError{err, s.redact(err.Error())}
	}
	return Result{Err: err, Count: s.Count, Reader: s.reader}
}

// redactedError keeps the marks of an error, but not its text.
type redactedError struct {
	cause error
	text  string
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }

// redact may render the chart again, so it is only for the text of a failure.
func (s *session) redact(text string) string {
	if s.secrets == nil {
		s.secrets = s.findSecrets()
		s.secrets.Texts = append(s.secrets.Texts, s.Secrets...)
	}
	if templateError.MatchString(text) {
		return s.secrets.redactRenderError(text)
	}
	return s.secrets.Redact(text)
}

// findSecrets goes by the objects that Helm itself rendered, which differ from the preview in what
// is random or is only for an upgrade.
func (s *session) findSecrets() *Secrets {
	found := s.Spec.Secrets()
	if s.Rendering != nil && s.Rendering.spec != nil {
		objects, target := s.contents.all(), Target{APIs: s.Cluster.APIs(), Cluster: s.Cluster}
		if s.Step == Upgrade {
			target.upgrades = s.Record.Number
		}
		if len(objects) == 0 {
			objects = s.Rendering.all()
		}
		found = s.Rendering.secretsIn(s.ctx, objects, target, append(s.lookedUp, s.Rendering.lookedUp...))
	}
	if s.Record != nil && s.Record.key != "" {
		// An error may quote what the live objects have from an earlier revision.
		if earlier, err := s.Record.Secrets(s.ctx, s.Cluster, s.Spec); err == nil {
			found.Add(earlier)
		}
	}
	return found
}

// lookup is the template function, noting what it reads from Secrets.
func (s *session) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	found, err := lookupIn(s.ctx, s.Cluster)(apiVersion, kind, namespace, name)
	s.lookedUp = append(s.lookedUp, lookedUpValues(found)...)
	return found, err
}

// transient reports whether err is the cluster's trouble, which says nothing about the release.
func transient(err error) bool {
	_, fromServer := errors.AsType[*apierrors.StatusError](err)
	_, fromNetwork := errors.AsType[net.Error](err)
	return (fromServer && !fault.IsStall(err)) || fromNetwork || cluster.IsNotServed(err) || errors.Is(err, io.ErrUnexpectedEOF)
}

// Reasons for errors that an API's own settings can mend.
const (
	ReasonConflict = "FieldConflict"
	ReasonNotOwned = "NotOwned"
	// ReasonImmutable marks a change that only deleting the object could make.
	ReasonImmutable = "ImmutableField"
	// ReasonOtherRelease marks the step Refuse.
	ReasonOtherRelease = "ReleaseNameInUse"
)

func advise(err error) error {
	switch {
	case err == nil:
		return nil
	case fault.IsFieldConflict(err):
		return fault.WithReason(ReasonConflict, err)
	case strings.Contains(err.Error(), "exists and cannot be imported"):
		return fault.WithReason(ReasonNotOwned, err)
	// Deleting a CRD would delete its objects, so that is never advised.
	case apierrors.IsInvalid(err) && fault.SaysImmutable(err.Error()) && !strings.Contains(err.Error(), object.CRD.String()+` "`):
		return fault.WithReason(ReasonImmutable, err)
	}
	return err
}
