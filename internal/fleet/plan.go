package fleet

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	defaultConcurrency = 10
	defaultTimeout     = 10 * time.Minute
	lastWave           = "rest"

	// variableName is the one variable that every cluster has.
	variableName = "CLUSTER_NAME"
)

// Plan is a valid Rollout laid over its clusters.
type Plan struct {
	Rollout  *keelsonv1.Rollout
	Revision string
	// Targets come in order of wave and name.
	Targets []*Target

	waves []keelsonv1.Wave
	// proven says that the revision has got through every wave before, so that it needs no soak or approval.
	proven bool
}

// Target is a cluster, and what it is to get.
type Target struct {
	Cluster
	// Overrides holds the indexes of the template's overrides that hold for it.
	Overrides []int

	variables map[string]string
	digest    string
	wave      int
	soak      time.Duration
	// stored is where the status says that it stands.
	stored keelsonv1.RolloutCluster
}

// hasTurn reports whether the status says that the cluster may be given what it is to get.
func (t *Target) hasTurn() bool { return t.stored.Digest == t.digest }

// soakEnd allows for the fraction of a second that a stored time has lost.
func (t *Target) soakEnd() time.Time { return t.stored.Since.Add(t.soak + time.Second) }

func shortDigest(values ...any) string { return object.Digest(values...)[len("sha256:"):][:12] }

// RevisionOf identifies a template.
func RevisionOf(template keelsonv1.RolloutTemplate) string { return shortDigest(template) }

// chooser takes a choice that Validate has passed.
func chooser(choice keelsonv1.ClusterChoice) func(Cluster) bool {
	selector := labels.Everything()
	if choice.Selector != nil {
		selector, _ = metav1.LabelSelectorAsSelector(choice.Selector)
	}
	return func(c Cluster) bool {
		return (len(choice.Clusters) == 0 || slices.Contains(choice.Clusters, c.Name)) && selector.Matches(labels.Set(c.Labels))
	}
}

func takesAll(wave keelsonv1.Wave) bool {
	return wave.Size == 0 && len(wave.Clusters) == 0 && wave.Selector == nil
}

func wavesOf(spec keelsonv1.RolloutSpec) []keelsonv1.Wave {
	waves := slices.Clone(spec.Waves)
	if len(waves) == 0 {
		waves = []keelsonv1.Wave{{Name: "canary", Size: 1}}
	}
	if !takesAll(waves[len(waves)-1]) {
		waves = append(waves, keelsonv1.Wave{Name: lastWave})
	}
	return waves
}

// NewPlan takes the clusters in order of name.
func NewPlan(rollout *keelsonv1.Rollout, clusters []Cluster) *Plan {
	p := &Plan{Rollout: rollout, Revision: RevisionOf(rollout.Spec.Template), waves: wavesOf(rollout.Spec)}
	p.proven = slices.ContainsFunc(rollout.Status.History, func(r keelsonv1.RolloutRevision) bool { return r.Revision == p.Revision })
	stored := map[string]keelsonv1.RolloutCluster{}
	for _, c := range rollout.Status.Clusters {
		stored[c.Name] = c
	}
	remaining := slices.Clone(clusters)
	for i, wave := range p.waves {
		picks, taken := chooser(wave.ClusterChoice), int32(0)
		remaining = slices.DeleteFunc(remaining, func(c Cluster) bool {
			if !picks(c) || (wave.Size > 0 && taken == wave.Size) {
				return false
			}
			taken++
			p.Targets = append(p.Targets, &Target{Cluster: c, wave: i, stored: stored[c.Name]})
			return true
		})
	}
	p.vary()
	p.setSoaks()
	return p
}

// vary works out each cluster's variables and overrides.
func (p *Plan) vary() {
	template := p.Rollout.Spec.Template
	var holds []func(Cluster) bool
	for _, override := range template.Overrides {
		holds = append(holds, chooser(override.ClusterChoice))
	}
	for _, t := range p.Targets {
		t.variables = map[string]string{variableName: t.Name}
		maps.Copy(t.variables, template.Variables)
		for name, label := range template.VariablesFromLabels {
			if value, labelled := t.Labels[label]; labelled {
				t.variables[name] = value
			}
		}
		for i, override := range template.Overrides {
			if holds[i](t.Cluster) {
				t.Overrides = append(t.Overrides, i)
				maps.Copy(t.variables, override.Variables)
			}
		}
		t.digest = shortDigest(p.Revision, t.variables, t.Overrides)
	}
}

// setSoaks gives a cluster that stands in for the canaries their soak as well.
func (p *Plan) setSoaks() {
	if p.proven {
		return
	}
	vouched := slices.ContainsFunc(p.Targets, func(t *Target) bool { return t.hasTurn() && vouches(t.stored) })
	soaks := make([]time.Duration, len(p.waves))
	for i, wave := range p.waves {
		if wave.Soak != nil {
			soaks[i] = wave.Soak.Duration
		}
	}
	for _, t := range p.Targets {
		t.soak = soaks[t.wave]
		if !vouched {
			t.soak = slices.Max(soaks[:t.wave+1])
		}
	}
}

// Order lists the clusters as they stand before any has had its turn.
func (p *Plan) Order() (clusters []keelsonv1.RolloutCluster) {
	for _, t := range p.Targets {
		clusters = append(clusters, keelsonv1.RolloutCluster{Name: t.Name, Wave: p.waves[t.wave].Name, State: keelsonv1.ClusterPending, Message: t.Away})
	}
	return clusters
}

func (p *Plan) timeout() time.Duration {
	if timeout := p.Rollout.Spec.Timeout; timeout != nil {
		return timeout.Duration
	}
	return defaultTimeout
}
