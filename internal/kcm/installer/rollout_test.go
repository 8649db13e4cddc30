//go:build linux

package installer_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const (
	currentRevisions = "{.status.nodeStatuses[*].currentRevision}"
	gcThreshold      = "terminated-pod-gc-threshold"
)

func TestARevisionThatFailsOnlyAsLeaderSparesTheLastGoodNode(t *testing.T) {
	if !canIsolate() {
		t.Skip("three host names need unshare, and user namespaces")
	}
	t.Parallel()
	p := newControlPlane(t, 3)
	p.expect("the leader", p.leader(), "node-1")
	original := p.nodes[0].manifestText()

	t.Log("a revision that is healthy as a standby, and exits once it leads")
	for _, n := range p.nodes {
		read := func(name string) []byte { return must.Get(os.ReadFile(filepath.Join(n.dir.PKI(), name))) }
		p.write(filepath.Join(n.dir.PKI(), "chain.crt"), slices.Concat(read("ca.crt"), read("apiserver.crt")))
	}
	p.ask(`cluster-signing-cert-file: ["` + p.dir.PKI() + `/chain.crt"]`)
	p.Fails(apply, "revision 1 was rolled back on node-3")
	p.expect("the restarts", p.restarts(), "node-2 node-3 node-3 node-2")
	p.expect("the old leader's manifest", p.nodes[0].manifestText(), original)
	p.object.Expect(currentRevisions, "2 2 2")
	p.object.Expect("{.status.nodeStatuses[*].lastFailedReason}", kubeadm.OperandFailedFallback)
	p.object.Expect(keelsontest.Condition("NodeInstallerDegraded", "status"), "True")
	for _, n := range p.nodes {
		p.expect("the signer of "+n.name, n.flag("cluster-signing-cert-file"), p.dir.PKI()+"/ca.crt")
	}
}

func TestOneNodeTriesFlagsFirstAndRebasesOnARewrite(t *testing.T) {
	t.Parallel()
	p := newControlPlane(t, 1)
	for flags, cause := range map[string]string{
		`no-such-flag: ["1"]`:                "unknown flag: --no-such-flag",
		`feature-gates: ["NoSuchGate=true"]`: "unrecognized feature gate: NoSuchGate",
		`controllers: ["no-such"]`:           `"no-such" is not in the list of known controllers`,
	} {
		p.ask(flags)
		p.Fails(apply, "nothing was changed", cause)
		p.object.Expect("{.status.nodeStatuses[0].lastFailedReason}", kubeadm.OperandFailed)
	}
	p.expect("the restarts", p.restarts(), "")

	t.Log("kubeadm rewrites the manifest while the new one is on probation")
	n := p.nodes[0]
	p.ask(gcThreshold + `: ["100"]`)
	applying := p.Start(apply...)
	sandboxtest.Eventually(t, func() error {
		if n.flag(gcThreshold) != "100" {
			return errors.New("the flag has not been set: " + applying.Stderr())
		}
		return nil
	})
	p.write(n.dir.Manifest(kubeadm.ControllerManager), p.controllerManagerManifest(n, "--concurrent-replicaset-syncs=3"))
	if result := applying.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	p.expect("kubeadm's flag and Keelson's", n.flag("concurrent-replicaset-syncs")+" "+n.flag(gcThreshold), "3 100")
}
