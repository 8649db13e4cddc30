package release

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// Secrets finds what the live objects may have of the secret inputs of the stored revisions: the
// newest, the last one that worked if that failed, and the one that the first spec rolls back to.
//
// A revision does not say where its values came from, and a Secret may have changed since. So a stored
// value counts as secret unless one of the specs has it in clear. The first spec names the release.
func (r *Record) Secrets(ctx context.Context, c *cluster.Cluster, specs ...*Spec) (*Secrets, error) {
	id, all := specs[0].Identity, &Secrets{}
	keys := []string{r.key}
	if !r.Deployed() && r.RollbackTarget > 0 {
		keys = append(keys, r.keyOf(r.RollbackTarget))
	}
	if restored := r.keyOf(specs[0].RollbackTo); slices.Contains(r.keys, restored) && !slices.Contains(keys, restored) {
		keys = append(keys, restored)
	}
	for _, key := range keys {
		stored, err := newStore(ctx, c, id).load(key)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", id.Ref(), err)
		}
		contents, err := parseContents(stored.Manifest, stored.Hooks, id.Namespace, c.APIs())
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", id.Ref(), err)
		}
		t := storedTrace(stored, specs)
		t.target = Target{APIs: c.APIs(), Cluster: c, upgrades: stored.Version - 1}
		// Helm stores no subcharts. Any version of the chart is safe to compare with.
		if fetch := specs[0].Chart.Fetch; fetch != nil && hasSubcharts(stored) {
			if chart, err := fetch(ctx, stored.Chart.Metadata.Version); err == nil {
				t.load = chart.Load
			}
		}
		if chart, err := t.load(); err == nil {
			t.looksUp = callsLookup(chart)
		}
		all.Add(t.secretsIn(ctx, contents.all()))
	}
	return all, nil
}

// withStoredValues returns the first spec with values from a record. Those that no spec has in clear count as secret.
func withStoredValues(values map[string]any, specs ...*Spec) *Spec {
	spec := *specs[0]
	spec.Values = values
	spec.ClearValues = secret.MapLeaves(values, func(leaf secret.Leaf) any {
		if slices.ContainsFunc(specs, func(other *Spec) bool { return sameLeaf(leaf, other.Values) && !other.fromSecret(leaf) }) {
			return leaf.Value
		}
		return nil
	})
	return &spec
}

func storedTrace(stored *releasev1.Release, specs []*Spec) trace {
	return trace{spec: withStoredValues(stored.Config, specs...), load: func() (*chartv2.Chart, error) {
		if stored.Chart == nil || stored.Chart.Metadata == nil {
			return nil, errors.New("the revision has no chart")
		}
		chart, metadata := *stored.Chart, *stored.Chart.Metadata
		chart.Metadata, metadata.Dependencies = &metadata, nil
		return &chart, nil
	}}
}

func hasSubcharts(stored *releasev1.Release) bool {
	chart := stored.Chart
	return chart != nil && chart.Metadata != nil && (len(chart.Metadata.Dependencies) > 0 || strings.Contains(stored.Manifest, chart.Name()+"/charts/"))
}

// lookupCall matches the word inside a template action.
var lookupCall = regexp.MustCompile(`\{\{(?:[^}]|\}[^}])*\blookup\s`)

func callsLookup(root *chartv2.Chart) bool {
	return slices.ContainsFunc(withSubcharts(root), func(chart *chartv2.Chart) bool {
		return slices.ContainsFunc(chart.Templates, func(file *common.File) bool {
			return bytes.Contains(file.Data, []byte("lookup")) && lookupCall.Match(file.Data) // The first is much faster.
		})
	})
}

// describeFailure redacts the description of a revision, which another program may have stored.
func describeFailure(ctx context.Context, stored *releasev1.Release, objects []*object.Object, spec *Spec) string {
	t := storedTrace(stored, []*Spec{spec})
	t.textsOnly = true
	return t.secretsIn(ctx, objects).Redact(stored.Info.Description)
}
