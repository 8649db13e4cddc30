package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

const (
	keptRevisions = 3
	// These keep the status of thousands of clusters within what the API server stores.
	longestMessage, mostMessages = 500, 200
)

// Verdict is what a carrier has found of a cluster.
type Verdict int

// The verdicts. Until a cluster has its turn, only the first three are given.
const (
	Unknown Verdict = iota
	Reachable
	Unreachable
	// Unready means that the cluster has the revision, and may yet get ready.
	Unready
	Ready
	Failed
)

// Finding is the last that is known of a cluster.
type Finding struct {
	Verdict Verdict
	Message string
	At      time.Time
}

// vouches reports whether a cluster has been through its turn, soak included.
func vouches(c keelsonv1.RolloutCluster) bool {
	return c.Digest != "" && (c.State == keelsonv1.ClusterReady || c.State == keelsonv1.ClusterUnreachable)
}

func isFailure(c keelsonv1.RolloutCluster) bool {
	return c.State == keelsonv1.ClusterFailed || c.State == keelsonv1.ClusterDegraded || c.State == keelsonv1.ClusterLost
}

// Count returns how many of the clusters are in one of the states.
func Count(clusters []keelsonv1.RolloutCluster, states ...keelsonv1.ClusterState) (n int) {
	for _, c := range clusters {
		if slices.Contains(states, c.State) {
			n++
		}
	}
	return n
}

func failures(clusters []keelsonv1.RolloutCluster) []keelsonv1.RolloutCluster {
	return slices.DeleteFunc(slices.Clone(clusters), func(c keelsonv1.RolloutCluster) bool { return !isFailure(c) })
}

// Advance returns the status that follows from the stored one and the findings. It reads no cluster.
func (p *Plan) Advance(findings map[string]Finding, now time.Time) keelsonv1.RolloutStatus {
	stored := p.Rollout.Status
	status := keelsonv1.RolloutStatus{
		ObservedGeneration: p.Rollout.Generation, Revision: p.Revision, Retry: p.Rollout.Annotations[keelsonv1.AnnotationRetry],
		History: stored.History, Conditions: stored.Conditions,
	}
	for _, t := range p.Targets {
		c := t.stored
		c.Name, c.Wave = t.Name, p.waves[t.wave].Name
		if !t.hasTurn() || (c.State == keelsonv1.ClusterFailed && status.Retry != stored.Retry) {
			awaitTurn(&c, findings[t.Name])
		} else {
			p.takeTurn(&c, t, findings[t.Name])
		}
		status.Clusters = append(status.Clusters, c)
	}
	status.Phase, status.Wave = p.giveTurns(status.Clusters)
	if passed := status.Wave == ""; passed && slices.ContainsFunc(status.Clusters, vouches) {
		earlier := slices.DeleteFunc(slices.Clone(stored.History), func(r keelsonv1.RolloutRevision) bool { return r.Revision == p.Revision })
		status.History = append([]keelsonv1.RolloutRevision{{Revision: p.Revision, Template: p.Rollout.Spec.Template}}, earlier[:min(len(earlier), keptRevisions-1)]...)
	}
	p.stamp(status.Clusters, now)
	return status
}

func awaitTurn(c *keelsonv1.RolloutCluster, found Finding) {
	c.Digest = ""
	switch {
	case found.Verdict == Unreachable:
		c.State, c.Message = keelsonv1.ClusterUnreachable, found.Message
	case found.Verdict != Unknown || c.State != keelsonv1.ClusterUnreachable:
		c.State, c.Message = keelsonv1.ClusterPending, ""
	}
}

// takeTurn moves a cluster that has its turn, or has had it.
func (p *Plan) takeTurn(c *keelsonv1.RolloutCluster, t *Target, found Finding) {
	underWay := c.State == keelsonv1.ClusterApplying || c.State == keelsonv1.ClusterLost
	soaking := c.State == keelsonv1.ClusterSoaking
	var state keelsonv1.ClusterState
	message := found.Message
	switch {
	case c.State == keelsonv1.ClusterFailed, found.Verdict == Unreachable && c.State == keelsonv1.ClusterDegraded:
		return
	case found.Verdict == Unknown:
		c.Message = cmp.Or(message, c.Message)
		return

	case found.Verdict == Unreachable && !underWay && !soaking:
		state = keelsonv1.ClusterUnreachable
	case found.Verdict == Unreachable && c.Revision == p.Revision && !p.proven:
		state = keelsonv1.ClusterLost
	case found.Verdict == Unreachable:
		awaitTurn(c, found)
		return

	case found.Verdict == Ready && t.soak > 0 && (underWay || (soaking && found.At.Before(t.soakEnd()))):
		state, message = keelsonv1.ClusterSoaking, ""
	case found.Verdict == Ready:
		state, message = keelsonv1.ClusterReady, ""

	case found.Verdict == Unready && underWay:
		state = keelsonv1.ClusterApplying
	case soaking:
		state, message = keelsonv1.ClusterFailed, "did not stay ready: "+message
	case underWay:
		state = keelsonv1.ClusterFailed
	default:
		state = keelsonv1.ClusterDegraded
	}
	c.State, c.Message, c.Revision = state, message, p.Revision
}

// giveTurns lets pending clusters start, and names the wave that is not through yet, if any.
func (p *Plan) giveTurns(clusters []keelsonv1.RolloutCluster) (keelsonv1.RolloutPhase, string) {
	// starts[i] is the index of wave i's first cluster.
	starts := make([]int, len(p.waves)+1)
	for i := range starts {
		starts[i], _ = slices.BinarySearchFunc(p.Targets, i, func(t *Target, wave int) int { return t.wave - wave })
	}
	// If no canary could try the revision, the next cluster goes alone in their place.
	vouched := p.proven || slices.ContainsFunc(clusters, vouches)
	for i, wave := range p.waves {
		if failed := len(failures(clusters[starts[i]:starts[i+1]])); failed > int(wave.MaxFailures) || (failed > 0 && i > 0 && !vouched) {
			return keelsonv1.RolloutHalted, wave.Name
		}
	}
	for i, wave := range p.waves {
		if wave.Approval && !p.proven && !slices.Contains(p.Rollout.Spec.Approved, approval(p.Revision, wave.Name)) {
			return keelsonv1.RolloutAwaitingApproval, wave.Name
		}
		members := clusters[starts[i]:starts[i+1]]
		free := int(cmp.Or(wave.MaxConcurrent, defaultConcurrency)) - Count(members, keelsonv1.ClusterApplying)
		if i > 0 && !vouched {
			free = 1 - Count(clusters, keelsonv1.ClusterApplying, keelsonv1.ClusterSoaking)
		}
		for j := range members {
			if c := &members[j]; c.State == keelsonv1.ClusterPending && free > 0 {
				c.State, c.Digest = keelsonv1.ClusterApplying, p.Targets[starts[i]+j].digest
				free--
			}
		}
		if Count(members, keelsonv1.ClusterPending, keelsonv1.ClusterApplying, keelsonv1.ClusterSoaking) > 0 {
			return keelsonv1.RolloutProgressing, wave.Name
		}
	}
	if len(clusters) == 0 || Count(clusters, keelsonv1.ClusterReady) < len(clusters) {
		return keelsonv1.RolloutIncomplete, ""
	}
	return keelsonv1.RolloutComplete, ""
}

func approval(revision, wave string) string { return revision + "/" + wave }

// stamp moves the time of each cluster whose state has changed, and bounds the messages.
func (p *Plan) stamp(clusters []keelsonv1.RolloutCluster, now time.Time) {
	told := map[keelsonv1.ClusterState]int{}
	for i, t := range p.Targets {
		c := &clusters[i]
		if c.State != t.stored.State || c.Digest != t.stored.Digest {
			c.Since = metav1.NewTime(now.Truncate(time.Second))
		}
		c.Message = strings.Join(strings.Fields(c.Message), " ")
		if told[c.State]++; told[c.State] > mostMessages {
			c.Message = ""
		} else if len(c.Message) > longestMessage {
			c.Message = strings.ToValidUTF8(c.Message[:longestMessage-3], "") + "..."
		}
	}
}

// FirstFailure returns the failed cluster to tell of, which is in the present wave if any is.
func FirstFailure(status keelsonv1.RolloutStatus) (keelsonv1.RolloutCluster, bool) {
	failed := failures(status.Clusters)
	if len(failed) == 0 {
		return keelsonv1.RolloutCluster{}, false
	}
	return failed[max(0, slices.IndexFunc(failed, func(c keelsonv1.RolloutCluster) bool { return c.Wave == status.Wave }))], true
}

// Describe completes a sentence that begins with the name of a Rollout.
func Describe(name string, status keelsonv1.RolloutStatus) string {
	if len(status.Clusters) == 0 {
		return "selects no cluster"
	}
	text := fmt.Sprintf("%d of %d clusters ready", Count(status.Clusters, keelsonv1.ClusterReady), len(status.Clusters))
	if down := Count(status.Clusters, keelsonv1.ClusterUnreachable); down > 0 {
		text += fmt.Sprintf(", %d unreachable", down)
	}
	if first, found := FirstFailure(status); found {
		text += fmt.Sprintf(", %d failed; %s: %s", len(failures(status.Clusters)), first.Name, first.Message)
	} else if at := slices.IndexFunc(status.Clusters, func(c keelsonv1.RolloutCluster) bool { return c.State == keelsonv1.ClusterUnreachable }); at >= 0 {
		text += fmt.Sprintf("; %s: %s", status.Clusters[at].Name, status.Clusters[at].Message)
	}
	switch status.Phase {
	case keelsonv1.RolloutHalted:
		return fmt.Sprintf("halted in wave %s: %s", status.Wave, text)
	case keelsonv1.RolloutAwaitingApproval:
		return fmt.Sprintf("%s; wave %s waits for: keelson fleet approve %s", text, status.Wave, name)
	case keelsonv1.RolloutProgressing:
		return fmt.Sprintf("in wave %s: %s", status.Wave, text)
	default:
		return text
	}
}
