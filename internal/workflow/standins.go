package workflow

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/rehearsal"
)

// UseStandIns is for a session on a sandbox that has stand-ins. It adds Keelson's own.
func (s *Session) UseStandIns() { s.standIns = rehearsal.New(s.Cluster, s.Frontends) }

// expect sets the stand-ins up for a folder, and leaves its standard input to be read again.
func (s *Session) expect(ctx context.Context, options *preflight.Options) error {
	surveyed := *options
	surveyed.KubeVersion = s.Cluster.APIs().Version.GitVersion
	if slices.Contains(options.Paths, "-") && options.Stdin != nil {
		data, err := io.ReadAll(io.LimitReader(options.Stdin, manifest.MaxFileBytes+1))
		if err != nil {
			return err
		}
		options.Stdin, surveyed.Stdin = bytes.NewReader(data), bytes.NewReader(data)
	}
	survey, err := rehearsal.NewSurvey(ctx, surveyed)
	if err != nil {
		return err
	}
	return s.standIns.Expect(survey, options.StandIns, false)
}

func (s *Session) noteAssumptions() {
	for _, assumption := range s.standIns.Assumptions() {
		s.report.Note(assumption.Object.String() + " " + assumption.Message)
	}
}
