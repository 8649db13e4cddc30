package controllermanager

import (
	"fmt"
	"slices"
	"strings"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
)

// kubeadmMemo is what Report needs of a rollout. It is empty if none could be planned.
type kubeadmMemo struct {
	step    kubeadm.Step
	facts   *kubeadm.Facts
	invalid error
}

func (m *kubeadmMemo) report(s *status, outcome addon.Outcome) {
	ledger := m.step.Ledger
	if ledger == nil {
		return
	}
	var failures []error
	if m.invalid != nil {
		failures = append(failures, m.invalid)
	}
	s.setDegraded(failures, outcome)
	// A new ledger counts on from the status, which therefore waits for it to be stored.
	if latest := ledger.Latest(); latest != nil && m.facts.Ledger != "" && latest.Number >= s.LatestAvailableRevision {
		s.LatestAvailableRevision, s.LatestAvailableRevisionReason = latest.Number, latest.Reason
	}
	s.setNodes(ledger.Nodes)
	var unready []string
	s.ReadyReplicas, unready = m.facts.Health()
	s.set(len(unready) > 0, "StaticPodsDegraded", "NotReady", "the controller manager is not ready on "+strings.Join(unready, ", "))
	s.setRolloutConditions(ledger)
}

// setNodes keeps to the rules of OpenShift's schema: a new entry is bare, and no current revision falls.
func (s *status) setNodes(nodes []kubeadm.Node) {
	old := s.NodeStatuses
	s.NodeStatuses = nil
	for _, node := range nodes {
		entry := openshiftv1.NodeStatus{NodeName: node.NodeName}
		if at := slices.IndexFunc(old, func(n openshiftv1.NodeStatus) bool { return n.NodeName == node.NodeName }); at >= 0 {
			entry = node.NodeStatus
			entry.CurrentRevision = max(entry.CurrentRevision, old[at].CurrentRevision)
			// The time is that of whichever pass first saw the failure, which need not be the one that stored it.
			if entry.LastFailedRevision == old[at].LastFailedRevision && entry.LastFailedCount == old[at].LastFailedCount {
				entry.LastFailedTime = old[at].LastFailedTime
			}
		}
		s.NodeStatuses = append(s.NodeStatuses, entry)
	}
}

func (s *status) setRolloutConditions(ledger *kubeadm.Ledger) {
	var active, done int
	var failed, signerFailed []string
	if asked := ledger.Asked(); asked != nil && asked.Failure != "" {
		failed = append(failed, asked.Failure)
	}
	if signers := ledger.Signers; signers != nil && signers.Failure != "" {
		signerFailed = append(signerFailed, signers.Failure)
	}
	for _, node := range ledger.Nodes {
		if node.CurrentRevision > 0 {
			active++
		}
		if node.CurrentRevision == ledger.Issued && !node.Rewritten {
			done++
		}
		if setback := node.Setback; setback != nil && setback.Task == kubeadm.Install {
			failed = append(failed, node.NodeName+": "+setback.Cause)
		} else if setback != nil {
			signerFailed = append(signerFailed, node.NodeName+": "+setback.Cause)
		}
	}
	progress := fmt.Sprintf("%d of %d nodes are at revision %d", done, len(ledger.Nodes), ledger.Issued)
	s.setUnless(active == 0, "StaticPodsAvailable", "ZeroNodesActive", progress)
	if done == len(ledger.Nodes) {
		s.put("NodeInstallerProgressing", false, "AllNodesAtLatestRevision", progress)
	} else {
		s.put("NodeInstallerProgressing", true, "", progress)
	}
	s.set(len(failed) > 0, "NodeInstallerDegraded", "InstallerPodFailed", strings.Join(failed, "\n"))
	const rotation = "CertRotation_CSRSigningCert_Degraded"
	s.set(len(signerFailed) > 0, rotation, "RotationError", strings.Join(signerFailed, "\n"))
	if ledger.Signers == nil {
		s.remove(rotation)
	}
}
