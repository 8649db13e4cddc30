package kubeadm

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/format"
)

// An installer that failed is run again after a pause that grows by half each time.
const firstPause, longestPause = 10 * time.Second, 10 * time.Minute

func (o Order) goal() string { return fmt.Sprint(o.Revision, o.Signer) }

// installer returns nil until the job's pod exists.
func (p *planner) installer() *corev1.Pod {
	return podWhere(p.facts.Installers, func(pod corev1.Pod) bool {
		return pod.Name == p.Job.Pod && pod.Annotations[orderAnnotation] == p.Job.ID()
	})
}

// resultOf returns nil while the installer may still do something. One that was killed says nothing,
// and the kubelet starts it again.
func resultOf(pod *corev1.Pod) (*Result, error) {
	record := format.Record{Name: "the result of Pod " + pod.Namespace + "/" + pod.Name, Version: FormatVersion}
	detail := pod.Status.Message
	for _, status := range pod.Status.ContainerStatuses {
		for _, ended := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
			if ended == nil {
				continue
			}
			// A message that is no result at all is the log of a crash.
			var result Result
			if err := record.Decode([]byte(ended.Message), &result); err == nil || format.IsLater(err) {
				return &result, err
			}
			detail = cmp.Or(detail, strings.TrimSpace(ended.Message))
		}
	}
	switch {
	case pod.DeletionTimestamp != nil:
		return nil, nil // It is made again once it is gone.
	case pod.Status.Phase == corev1.PodSucceeded:
		return &Result{}, nil
	case pod.Status.Phase == corev1.PodFailed:
		return &Result{Reason: InstallerFailed, Cause: cmp.Or(detail, pod.Status.Reason, "its pod failed")}, nil
	}
	return nil, nil
}

// collect ends a job whose installer has come to a result.
func (p *planner) collect() error {
	if p.Job == nil || p.installer() == nil {
		return nil
	}
	result, err := resultOf(p.installer())
	if result == nil || err != nil {
		return err
	}
	order, node := p.Job.Order, p.node(p.Job.Node)
	p.Job, node.TargetRevision, node.Host = nil, 0, cmp.Or(result.Host, node.Host)
	if result.Reason != "" {
		p.fail(node, order, result)
		return nil
	}
	node.Setback = nil
	switch order.Task {
	case Install:
		node.CurrentRevision, node.Runs, node.Rewritten = max(node.CurrentRevision, order.Revision), order.Settings.Digest(), false
		if r := p.revision(order.Revision); r != nil && order.Prove {
			r.Led = true
		}
	case Trust:
		node.Trusts = shortDigest(order.Bundle)
	case Sign:
		node.Signs = order.Signer
	}
	return nil
}

func (p *planner) fail(node *Node, order Order, result *Result) {
	if order.Task == Install {
		if node.LastFailedRevision != order.Revision {
			node.LastFailedCount, node.LastFallbackCount = 0, 0
		}
		node.LastFailedRevision, node.LastFailedTime, node.LastFailedReason = order.Revision, ptr.To(p.time()), result.Reason
		node.LastFailedRevisionErrors = []string{result.Cause}
		node.LastFailedCount++
		if result.Reason == OperandFailedFallback {
			node.LastFallbackCount++
		}
	}
	how := "failed"
	if result.Reason == OperandFailedFallback {
		how = "was rolled back"
	}
	switch r := p.revision(order.Revision); {
	case result.Reason == InstallerFailed:
		setback := &Setback{Task: order.Task, Goal: order.goal(), Count: 1, Cause: result.Cause}
		if old := node.Setback; old != nil && old.Task == setback.Task && old.Goal == setback.Goal {
			setback.Count = old.Count + 1
		}
		pause := min(float64(firstPause)*math.Pow(1.5, float64(setback.Count-1)), float64(longestPause))
		setback.Until, node.Setback = metav1.NewTime(p.now.Add(time.Duration(pause))).Rfc3339Copy(), setback
	case r != nil:
		r.Failure = fmt.Sprintf("revision %d %s on %s: %s", r.Number, how, node.NodeName, result.Cause)
	case p.Signers != nil:
		p.Signers.Failure = fmt.Sprintf("the change that makes the API server trust the CSR signer %s on %s: %s", how, node.NodeName, result.Cause)
	}
}

// withdraw ends a job that is out of date, if its installer is not at work. One that is gets to finish.
func (p *planner) withdraw() {
	job := p.Job
	if job == nil {
		return
	}
	if pod := p.installer(); pod != nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		// One that was killed half-way needs its next start, or a successor, on this very node.
		return status.State.Running != nil || (status.State.Terminated != nil || status.RestartCount > 0) && job.Image == p.want.Image
	}) {
		return
	}
	node := p.node(job.Node)
	outdated := job.Task != Install && (p.Signers == nil || job.Signer != p.Signers.Newest || (job.Task == Sign && !p.want.Settings.Signer))
	goal := p.goalOf(node)
	if job.Task == Install {
		outdated = goal == nil || goal.Number != job.Revision
	}
	if outdated {
		p.Job, node.TargetRevision = nil, 0
	} else if job.Image != p.want.Image && !p.facts.Preview || job.Dir != p.want.Dir {
		p.start(node, job.Order)
	}
}

func (p *planner) describeJob() string {
	job, done := p.Job, 0
	for _, node := range p.Nodes {
		if map[Task]bool{Install: node.CurrentRevision == job.Revision && !node.Rewritten, Trust: node.Trusts == shortDigest(job.Bundle), Sign: node.Signs == job.Signer}[job.Task] {
			done++
		}
	}
	text := map[Task]string{
		Install: fmt.Sprintf("installs revision %d on %s", job.Revision, job.Node),
		Trust:   "has the API server on " + job.Node + " trust the CSR signer",
		Sign:    "gives the CSR signer to " + job.Node,
	}[job.Task]
	if r := p.revision(job.Revision); r != nil && r.Reverts != 0 {
		text += fmt.Sprintf(", to roll back revision %d", r.Reverts)
	}
	if !p.facts.reachable(job.Node) {
		text += ", which cannot be reached"
	}
	return fmt.Sprintf("%s (%d of %d nodes done)", text, done, len(p.Nodes))
}

// difference names what has changed. Values are left out, since they may be long.
func difference(old, next Settings) string {
	var changed []string
	names := slices.Concat(slices.Collect(maps.Keys(old.Flags)), slices.Collect(maps.Keys(next.Flags)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if shortDigest(old.Flags[name]) != shortDigest(next.Flags[name]) {
			changed = append(changed, "--"+name)
		}
	}
	if !slices.Equal(old.Env, next.Env) {
		changed = append(changed, "the proxy")
	}
	if old.Reason != next.Reason {
		changed = append(changed, "forceRedeploymentReason")
	}
	if old.Signer != next.Signer {
		changed = append(changed, "the CSR signer")
	}
	return strings.Join(changed, ", ") + " changed"
}
