package addon

import (
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// DependencyCondition is an expression that takes the place of a dependency's readiness.
type DependencyCondition struct {
	On         object.Ref
	Expression *health.ReadyExpr
}
