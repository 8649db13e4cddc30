package health

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"

	"github.com/keelson-dev/keelson/internal/object"
)

// ReadyExpr is a CEL expression over an add-on, self, and one of its dependencies, dep.
type ReadyExpr struct {
	text    string
	program cel.Program
	// ofFields says that the variables are the dependency's own fields instead.
	ofFields bool
}

var readyEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	fields := cel.MapType(cel.StringType, cel.DynType)
	return env.Extend(cel.Variable("self", fields), cel.Variable("dep", fields))
})

// readyExprKey keeps these expressions apart from the others in the cache.
type readyExprKey string

// CompileReadyExpr checks an expression's syntax, variables and type. Its error continues a sentence
// that begins with the field's name.
func CompileReadyExpr(text string) (*ReadyExpr, error) {
	if known, found := compiled.Get(readyExprKey(text)); found {
		return known.(*ReadyExpr), nil
	}
	env, err := readyEnvironment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(text)
	if problems := issues.Errors(); len(problems) > 0 {
		return nil, fmt.Errorf("is not valid CEL at column %d: %s", problems[0].Location.Column()+1, problems[0].Message)
	}
	if gives := checked.OutputType(); !gives.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("gives a %s, not a boolean", gives)
	}
	program, err := env.Program(checked, cel.CostLimit(costLimit))
	if err != nil {
		return nil, fmt.Errorf("is not valid CEL: %w", err)
	}
	expression := &ReadyExpr{text: text, program: program}
	compiled.Add(readyExprKey(text), expression)
	return expression, nil
}

// CompileFieldsExpr is CompileReadyExpr for an expression over the dependency's fields, such as status.
func CompileFieldsExpr(text string) (*ReadyExpr, error) {
	program, err := compile("", text)
	if err != nil {
		return nil, errors.New(strings.TrimSpace(err.Error()))
	}
	return &ReadyExpr{text: text, program: program, ofFields: true}, nil
}

// Check returns nil if the expression holds, and otherwise why not, as the rest of a sentence about it.
// It quotes nothing of the objects, which may hold secrets or be another tenant's.
func (e *ReadyExpr) Check(self, dep *object.Object) error {
	variables := dep.ToUnstructured().Object
	if !e.ofFields {
		variables = map[string]any{"self": self.ToUnstructured().Object, "dep": variables}
	}
	result, _, err := e.program.Eval(variables)
	if err != nil {
		switch key, missing := strings.CutPrefix(err.Error(), "no such key: "); {
		case missing && strings.Contains(e.text, key):
			return fmt.Errorf("reads %s, which is not set", key)
		case strings.Contains(err.Error(), "cost limit exceeded"):
			return fmt.Errorf("costs more than the limit of %d; simplify it", costLimit)
		}
		return errors.New("cannot be evaluated on the fields that are set")
	}
	switch holds, isBool := result.Value().(bool); {
	case !isBool:
		return fmt.Errorf("gives a %s, not a boolean", result.Type().TypeName())
	case !holds:
		return errors.New("is false")
	}
	return nil
}
