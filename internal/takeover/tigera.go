package takeover

import (
	"context"

	"github.com/keelson-dev/keelson/internal/calico"
)

func (t *Takeover) inspectTigera(ctx context.Context) error {
	for _, w := range t.Workloads {
		t.note("keep Namespace %s, which holds Calico's keys, and never recreate the Installation, which owns all of Calico", w.Namespace)
	}
	return t.noteUnserved(ctx, calico.Companions()...)
}
