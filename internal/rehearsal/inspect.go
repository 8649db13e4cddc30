package rehearsal

import (
	"context"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/secret"
)

// Inspect returns what is wrong once a folder has been applied as a set. Beyond the add-ons' statuses, it looks at
// each workload: a release tells of only one, which may be the base's failure, and no node checks a pod's inputs.
func (s *StandIns) Inspect(ctx context.Context, folder *preflight.Folder, set object.Ref, rows []engine.Row) (Failures, error) {
	failures := failuresAmong(rows, folder.Graph)
	view := s.cluster.NewView(func() {})
	defer view.Close()
	statuses := slices.Clone(failures)
	for _, w := range workloadsOf(folder, set) {
		live, err := s.cluster.Fetch(ctx, w.Ref(), "")
		if err != nil {
			return nil, err
		} else if live == nil {
			continue
		}
		stored := object.FromUnstructured(live)
		add := func(cause fault.CauseType, message string) {
			redact := func(text string) string {
				return fault.Redact(folder.Redact(w.item, text), secret.MarkedTexts(w.Object))
			}
			ref := w.Ref()
			ref.Name = redact(ref.Name)
			failures = append(failures, Failure{Addon: w.addon, Object: ref, Cause: cause, Message: redact(message)})
		}
		for _, ref := range referencesOf(stored) {
			message, err := s.missingInput(ctx, ref)
			if err != nil {
				return nil, err
			} else if message != "" {
				add(fault.Missing(ref.Ref).Type, message)
			}
		}
		failing := slices.ContainsFunc(statuses, func(f Failure) bool { return f.Addon == w.addon && f.Object != w.Ref() })
		if !failing || w.item.Rendering == nil {
			continue
		}
		if result := health.Explain(ctx, view, stored, health.Compute(stored)); result.Cause.KeepsPodsDown() {
			add(result.Cause.Type, addon.Status{Message: result.Message}.About(w.Ref()))
		}
	}
	return failures, nil
}
