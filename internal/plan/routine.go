package plan

import "github.com/keelson-dev/keelson/internal/lazy"

// routineField matches the labels and annotations of an object or a template that follow a chart's
// version or other objects' content. No selector is below metadata.
var routineField = lazy.Regexp(`(?i)(^|\.)metadata\.(` +
	`labels(\.(chart|version)|\["(helm\.sh/chart|app\.kubernetes\.io/version)"\])|` +
	`annotations(\.[\w-]*checksum[\w-]*|\["([^"]*checksum[^"]*|controller-gen\.kubebuilder\.io/version)"\]))$`)

// IsRoutine reports whether the field is a version label or a checksum that gets another value.
func (f Field) IsRoutine() bool {
	return f.Before != nil && f.After != nil && routineField().MatchString(f.Path)
}
