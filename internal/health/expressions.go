package health

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/object"
)

// AnnotationChecks holds, on any add-on, a list in the form of Flux's healthCheckExprs.
const AnnotationChecks = "keelson.dev/health-checks"

// costLimit bounds one evaluation, at what the API server allows a validation rule.
const costLimit = 1_000_000

// Expressions replaces Judge for some kinds with CEL. A nil one replaces nothing.
type Expressions struct {
	// byKind has an empty Kind for a whole group.
	byKind map[schema.GroupKind]*expressions
	// unattended and assumed are those of Assuming.
	unattended func(schema.GroupKind) bool
	assumed    func(o *object.Object, readyAnyway bool)
}

// Assuming returns the same rules, but that objects of the unattended kinds are ready once they exist. assumed is told of each.
func (e *Expressions) Assuming(unattended func(schema.GroupKind) bool, assumed func(o *object.Object, readyAnyway bool)) *Expressions {
	return &Expressions{byKind: cmp.Or(e, &Expressions{}).byKind, unattended: unattended, assumed: assumed}
}

func (e *Expressions) assumes(kind schema.GroupKind) bool {
	return e != nil && e.unattended != nil && e.unattended(kind)
}

// expressions are those of one kind. Only current is always there.
type expressions struct{ inProgress, failed, current cel.Program }

var (
	environment = sync.OnceValues(func() (*cel.Env, error) {
		return cel.NewEnv(cel.HomogeneousAggregateLiterals(), cel.DefaultUTCTimeZone(true), cel.CrossTypeNumericComparisons(true),
			cel.OptionalTypes(), ext.Strings(), ext.Sets(), ext.Encoders())
	})
	// compiled lets each pass ask again, and tell by the pointer that nothing has changed.
	compiled = lru.New(1024)
)

// Compile checks and prepares expressions. It returns nil for none.
func Compile(checks []kustomize.CustomHealthCheck) (*Expressions, error) {
	if len(checks) == 0 {
		return nil, nil
	}
	key := object.Digest(checks)
	if known, ok := compiled.Get(key); ok {
		return known.(*Expressions), nil
	}
	all := &Expressions{byKind: map[schema.GroupKind]*expressions{}}
	for _, check := range checks {
		kind := schema.FromAPIVersionAndKind(check.APIVersion, check.Kind).GroupKind()
		name := cmp.Or(check.Kind, check.APIVersion)
		switch {
		case check.APIVersion == "" || check.Current == "":
			return nil, errors.New("each health check needs apiVersion and current")
		case all.byKind[kind] != nil:
			return nil, fmt.Errorf("there are two health checks for %s; keep one", name)
		}
		inProgress, inProgressErr := compile("inProgress", check.InProgress)
		failure, failedErr := compile("failed", check.Failed)
		current, currentErr := compile("current", check.Current)
		if err := cmp.Or(inProgressErr, failedErr, currentErr); err != nil {
			return nil, fmt.Errorf("the health check for %s: %w", name, err)
		}
		all.byKind[kind] = &expressions{inProgress, failure, current}
	}
	compiled.Add(key, all)
	return all, nil
}

// CompileAnnotation is Compile for the value of AnnotationChecks.
func CompileAnnotation(text string) (*Expressions, error) {
	var checks []kustomize.CustomHealthCheck
	if err := yaml.UnmarshalStrict([]byte(text), &checks); err != nil {
		return nil, errors.New("it must be a list of apiVersion, kind, current, and perhaps inProgress and failed")
	}
	return Compile(checks)
}

// compile only parses, since the variables are whatever fields the object turns out to have.
func compile(field, text string) (cel.Program, error) {
	if text == "" {
		return nil, nil
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(text)
	if problems := issues.Errors(); len(problems) > 0 {
		return nil, fmt.Errorf("%s is not valid CEL at column %d: %s", field, problems[0].Location.Column()+1, problems[0].Message)
	}
	return env.Program(parsed, cel.CostLimit(costLimit))
}

func (e *Expressions) of(kind schema.GroupKind) *expressions {
	if e == nil {
		return nil
	}
	return cmp.Or(e.byKind[kind], e.byKind[schema.GroupKind{Group: kind.Group}])
}

// Covers reports whether the expressions decide for a kind, so that Refine does not apply.
func (e *Expressions) Covers(kind schema.GroupKind) bool { return e.of(kind) != nil || e.assumes(kind) }

// Compute lets the first true expression decide. An object is in progress if there is none, if one
// cannot be evaluated yet, or if its status is of an earlier generation.
func (e *Expressions) Compute(o *object.Object) Result {
	result := e.evaluate(o)
	if e.assumes(o.Ref().GroupKind()) && !o.Deleting() {
		e.assumed(o, result.Ready)
		return ready
	}
	return result
}

func (e *Expressions) evaluate(o *object.Object) Result {
	ref := o.Ref()
	rules := e.of(ref.GroupKind())
	if rules == nil || o.Deleting() {
		return Compute(o)
	}
	u, conventional := o.ToUnstructured(), withConventionalStatus(o)
	if observed, has, _ := unstructured.NestedInt64(conventional.Object, "status", "observedGeneration"); has && observed != o.Generation {
		return unready(ref, "waits for its controller")
	}
	detail := after(condition(conventional, "Ready").Message)
	for _, step := range []struct {
		program cel.Program
		result  Result
	}{
		{rules.inProgress, unready(ref, "is in progress%s", detail)},
		{rules.failed, failed(unready(ref, "fails its health check%s", detail))},
		{rules.current, ready},
	} {
		if step.program == nil {
			continue
		}
		result, _, err := step.program.Eval(u.Object)
		if err != nil && ref.GroupKind() == object.Secret {
			err = errors.New("the error is hidden, because it may quote the Secret's data")
		}
		if err != nil {
			return unready(ref, "has a health check that cannot be evaluated yet: %v", err)
		}
		holds, isBool := result.Value().(bool)
		if !isBool {
			return failed(unready(ref, "has a health check that gives a %s, not a boolean", result.Type().TypeName()))
		} else if holds {
			return step.result
		}
	}
	return unready(ref, "does not pass its health check yet%s", detail)
}
