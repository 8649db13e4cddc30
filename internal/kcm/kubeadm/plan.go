package kubeadm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/pki"
)

// settleRewrite is left to kubeadm, which watches the manifest that it wrote come up.
const settleRewrite = 20 * time.Second

// A Step is the state to store, and what it amounts to.
type Step struct {
	Ledger *Ledger
	// NewSigner is to be stored, if set. In a preview it is empty.
	NewSigner *pki.Pair
	// ClusterConfiguration is to replace kubeadm's, if set.
	ClusterConfiguration string
	// Unfinished is nil once every node runs what is wanted.
	Unfinished error
	// WakeAt is when time alone changes the step, or zero.
	WakeAt   time.Time
	Warnings []kcm.Warning
}

type planner struct {
	*Ledger
	step  Step
	want  Wanted
	facts *Facts
	now   time.Time
	// waits holds the first reason for which work is left undone.
	waits error
}

// Plan takes the rollout one step further. Planning again from the stored step changes nothing, until
// a fact does or WakeAt comes.
func Plan(want Wanted, facts *Facts, now time.Time) (Step, error) {
	p := &planner{Ledger: &Ledger{Version: FormatVersion, Retry: want.Retry}, want: want, facts: facts, now: now}
	if facts.Ledger != "" {
		var err error
		if p.Ledger, err = ParseLedger(facts.Ledger); err != nil {
			return Step{}, err
		}
	} else {
		p.Issued = facts.Status.LatestAvailableRevision
	}
	p.step.Ledger = p.Ledger

	p.listNodes()
	if err := p.collect(); err != nil {
		return Step{}, err
	}
	p.noticeRewrites()
	if want.Invalid == nil {
		p.noteGood()
		retried := p.retry()
		if err := p.keepSigner(); err != nil {
			return Step{}, err
		}
		p.configureKubeadm()
		p.revise(retried)
		p.revert()
		p.withdraw()
		p.dispatch()
		p.prune(want.FailedLimit, want.SucceededLimit)
	}
	p.step.Unfinished = cmp.Or(want.Invalid, p.verdict())
	return p.step, nil
}

func (p *planner) wakeAt(when time.Time) { p.step.WakeAt = pki.Soonest(p.now, p.step.WakeAt, when) }

func (p *planner) wait(format string, args ...any) {
	p.waits = cmp.Or(p.waits, fault.Waitf(format, args...))
}

func (p *planner) time() metav1.Time { return metav1.NewTime(p.now).Rfc3339Copy() }

// listNodes follows nodes that join, leave, or are replaced under their old name.
func (p *planner) listNodes() {
	var nodes []Node
	for _, live := range p.facts.Nodes {
		known := p.node(live.Name)
		if known != nil && known.UID == live.UID {
			nodes = append(nodes, *known)
			continue
		}
		node := Node{NodeStatus: p.reported(live.Name), UID: live.UID, Rewritten: true}
		node.NodeName, node.TargetRevision = live.Name, 0
		if mirror := p.facts.mirror(ControllerManager, live.Name); mirror != nil {
			node.Runs = mirror.Annotations[SettingsAnnotation]
		}
		nodes = append(nodes, node)
		if p.Job != nil && p.Job.Node == live.Name {
			p.Job = nil
		}
	}
	p.Nodes = nodes
	if p.Job != nil && p.node(p.Job.Node) == nil {
		p.Job = nil
	}
}

// reported is empty for a node that the status does not list yet.
func (p *planner) reported(name string) openshiftv1.NodeStatus {
	for _, status := range p.facts.Status.NodeStatuses {
		if status.NodeName == name {
			return status
		}
	}
	return openshiftv1.NodeStatus{}
}

// noticeRewrites finds the manifests that have lost Keelson's changes, as they do to kubeadm upgrade or an edit.
func (p *planner) noticeRewrites() {
	for i := range p.Nodes {
		node := &p.Nodes[i]
		lost := func(program string, intact func(*corev1.Pod) bool) bool {
			mirror := p.facts.mirror(program, node.NodeName)
			if mirror == nil || mirror.UID == node.Outdated[program] || intact(mirror) || (p.Job != nil && p.Job.Node == node.NodeName) {
				return false
			}
			settled := mirror.CreationTimestamp.Add(settleRewrite)
			if p.now.Before(settled) {
				p.wakeAt(settled)
				p.wait("waits for the rewritten manifest of %s on %s to settle, before it reapplies its changes", program, node.NodeName)
			}
			return !p.now.Before(settled)
		}
		if !node.Rewritten && lost(ControllerManager, func(pod *corev1.Pod) bool {
			current := p.revision(node.CurrentRevision)
			return pod.Annotations[SettingsAnnotation] == node.Runs && (current == nil || current.Settings.flagsAreIn(pod))
		}) {
			node.Rewritten = true
		}
		if node.Trusts != "" && lost(APIServer, func(pod *corev1.Pod) bool {
			return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return last(flagValues(c, "client-ca-file")) == p.want.Dir.ClientCA() })
		}) {
			node.Trusts = ""
		}
	}
}

// retry lets what has failed go on, and reports whether that was asked for just now.
func (p *planner) retry() bool {
	if p.Retry == p.want.Retry || p.want.Retry == "" {
		return false
	}
	p.Retry = p.want.Retry
	if p.Signers != nil {
		p.Signers.Failure = ""
	}
	for i := range p.Nodes {
		p.Nodes[i].Setback = nil
	}
	return true
}

// revise makes a revision of settings that have changed.
func (p *planner) revise(retried bool) {
	settings, asked := p.want.Settings, p.Asked()
	if asked == nil || !asked.Settings.Signer {
		// A controller manager that is told of a signer and lacks its file does not start.
		settings.Signer = settings.Signer && (len(p.Nodes) > 0 || p.facts.Preview) && !slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.Signs == "" })
	}
	switch {
	case asked == nil:
		p.add(Revision{Settings: settings, Reason: "the first revision"})
	case asked.Settings.Digest() != settings.Digest():
		p.add(Revision{Settings: settings, Reason: difference(asked.Settings, settings)})
	case retried && (asked.Failure != "" || p.Latest().Failure != ""):
		p.add(Revision{Settings: settings, Reason: fmt.Sprintf("revision %d is tried again", asked.Number)})
	}
}

// revert takes a failed revision back from the nodes that took it. A node's revision never falls, so
// that needs a new one.
func (p *planner) revert() {
	latest, good := p.Latest(), p.Good.Settings
	if latest.Failure != "" && latest.Reverts == 0 && slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.CurrentRevision > p.Good.Number && n.Runs != good.Digest() }) {
		p.add(Revision{Settings: good, Reverts: latest.Number, Reason: fmt.Sprintf("revision %d failed, so the last good settings are restored", latest.Number)})
	}
}

func (p *planner) noteGood() {
	latest := p.Latest()
	if latest != nil && latest.Led && latest.Failure == "" && p.Job == nil &&
		!slices.ContainsFunc(p.Nodes, func(n Node) bool { return p.facts.reachable(n.NodeName) && n.CurrentRevision != latest.Number }) {
		p.Good = Revision{Number: latest.Number, Settings: latest.Settings}
	}
}

// start records a job, unless something says to wait.
func (p *planner) start(node *Node, order Order) {
	order.Version, order.Node, order.Dir, order.Issued = FormatVersion, node.NodeName, p.want.Dir, p.time()
	order.Timeout.Duration, order.Soak.Duration = p.want.Timeout, p.want.Soak
	if setback := node.Setback; setback != nil && setback.Task == order.Task && setback.Goal == order.goal() && p.now.Before(setback.Until.Time) {
		p.wakeAt(setback.Until.Time)
		p.waits = fault.WithReason(InstallerFailed, fmt.Errorf("the installer on %s failed, and is run again at %s: %s",
			node.NodeName, setback.Until.UTC().Format(time.RFC3339), setback.Cause))
		return
	}
	// OpenShift's schema refuses a revision on an entry that is new.
	if p.reported(node.NodeName).NodeName == "" {
		p.wait("lists the control-plane nodes")
		return
	}
	p.Jobs++
	order.Pod = podName(order, p.Jobs)
	p.Job, node.TargetRevision = &Job{Order: order, Image: p.want.Image}, order.Revision
	program := map[Task]string{Install: ControllerManager, Trust: APIServer}[order.Task]
	if mirror := p.facts.mirror(program, node.NodeName); mirror != nil {
		if node.Outdated == nil {
			node.Outdated = map[string]types.UID{}
		}
		node.Outdated[program] = mirror.UID
	}
}

// dispatch starts the most urgent job. A rotation that waits holds no revision back.
func (p *planner) dispatch() {
	for _, next := range []func(){p.nextTrust, p.nextSign, p.nextInstall} {
		if p.Job == nil && p.step.NewSigner == nil {
			next()
		}
	}
}

// verdict says what stands between the cluster and what is wanted.
func (p *planner) verdict() error {
	const advice = "; change the KubeControllerManager, or run: keelson retry KubeControllerManager/" + openshiftv1.ClusterName
	if p.Job != nil {
		return fault.Waitf("%s", p.describeJob())
	}
	for _, r := range []*Revision{p.Latest(), p.Asked()} {
		if r != nil && r.Failure != "" && (r == p.Latest() || p.waits == nil) {
			return fault.WithReason(OperandFailed, fault.Stallf("%s%s", r.Failure, advice))
		}
	}
	if p.Signers != nil && p.Signers.Failure != "" {
		return fault.WithReason(OperandFailed, fault.Stallf("%s%s", p.Signers.Failure, advice))
	}
	if len(p.Nodes) == 0 {
		return fault.Stallf("no node has the label %s; a managed control plane cannot be configured this way", ControlPlaneLabel)
	}
	if _, unready := p.facts.Health(); len(unready) > 0 {
		p.wait("waits for Pod %s/%s-%s to be ready", Namespace, ControllerManager, unready[0])
	}
	return p.waits
}
