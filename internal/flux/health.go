package flux

import (
	"strconv"

	"github.com/fluxcd/pkg/apis/kustomize"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// DependOn adds the next entry of dependsOn to the Unit. The edge is added even if readyExpr is not valid,
// since it also orders the removal.
func (in Inputs) DependOn(on object.Ref, readyExpr string, compile func(string) (*health.ReadyExpr, error)) error {
	index := len(in.Unit.DependsOn)
	in.Unit.DependsOn = append(in.Unit.DependsOn, graph.Dependency{On: object.PatternOf(on), ByAPI: true, Conditional: readyExpr != ""})
	if readyExpr == "" {
		return nil
	}
	expression, err := compile(readyExpr)
	if err != nil {
		return invalidCEL(fault.Stallf("dependsOn[%d].readyExpr %w", index, err), "dependsOn", strconv.Itoa(index), "readyExpr")
	}
	in.Unit.Conditions = append(in.Unit.Conditions, addon.DependencyCondition{On: on, Expression: expression})
	return nil
}

// JudgeBy gives the Unit the expressions of healthCheckExprs.
func (in Inputs) JudgeBy(checks []kustomize.CustomHealthCheck) (err error) {
	if in.Unit.Health, err = health.Compile(checks); err != nil {
		return invalidCEL(fault.Stall(err), "healthCheckExprs")
	}
	return nil
}

func invalidCEL(err error, field ...string) error {
	return fault.AtField(fault.WithReason(fluxmeta.InvalidCELExpressionReason, err), append([]string{"spec"}, field...)...)
}
