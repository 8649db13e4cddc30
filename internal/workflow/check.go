package workflow

import (
	"context"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// InvalidError says that manifests have errors. The Reporter has been given them.
type InvalidError struct{ Errors manifest.Problems }

func (e *InvalidError) Error() string {
	if len(e.Errors) == 1 {
		return "1 error in the manifests"
	}
	return fmt.Sprintf("%d errors in the manifests", len(e.Errors))
}

// Check runs every check on a folder and reports what it finds. It returns the folder also beside an InvalidError.
func (s *Session) Check(ctx context.Context, options preflight.Options) (*preflight.Folder, error) {
	if s.standIns != nil {
		options.Builder, options.Assume = s.standIns.Build, s.standIns.Assume
	}
	folder, err := preflight.Check(ctx, options)
	if err != nil {
		return nil, err
	}
	return folder, s.reportProblems(folder.Problems)
}

func (s *Session) reportProblems(problems manifest.Problems) error {
	s.report.Problems(problems)
	failures := slices.DeleteFunc(slices.Clone(problems), func(problem manifest.Problem) bool { return problem.Severity != manifest.Error })
	if len(failures) > 0 {
		return &InvalidError{failures}
	}
	return nil
}
