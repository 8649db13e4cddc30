package installation_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

func companion(kind string) string {
	return "---\n{apiVersion: " + operatorAPI + ", kind: " + kind + ", metadata: {name: default}}\n"
}

func (s *site) policy(name string) keelsontest.Object {
	return s.Object(calicoAPI, "NetworkPolicy", "calico-system/calico-system."+name)
}

func (s *site) statusOf(name string) keelsontest.Object {
	return s.Object(operatorAPI, "TigeraStatus", name)
}

func TestCompanions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const alias, lean = "{.spec.template.spec.hostAliases[*].ip}", "kubeletVolumePluginPath: None"
	server, api := s.Object(operatorAPI, "APIServer", "default"), s.Object("apiregistration.k8s.io/v1", "APIService", "v3.projectcalico.org")
	whisker := s.Object("apps/v1", "Deployment", "calico-system/whisker")
	s.Write("core/calico.yaml", installation(lean))
	s.OK("apply", "-f", "core", "--timeout", "2m")

	step(t, "another folder adds them, with no operator and no tier before that", func() {
		s.statusOf("tiers").ExpectAbsent()
		s.Write("more/calico.yaml", companion("APIServer")+companion("Goldmane")+companion("Whisker"))
		writes := s.Writes(func() { s.OK("apply", "-f", "more", "--timeout", "2m") })
		expectOrder(t, writes, "tiers/calico-system", "networkpolicies/calico-system.cluster-dns", "networkpolicies/calico-system.default-deny")
		expectOrder(t, writes, "deployments/calico-apiserver", "apiservices/v3.projectcalico.org")
		api.Expect(is("Available"), "True")
		server.Expect("{.status.state}", "Ready")
		s.node.Expect(alias, s.Object("v1", "Service", "calico-system/goldmane").Field("{.spec.clusterIP}"))
		s.OK("apply", "-f", "core", "--timeout", "2m")
		for _, name := range []string{"calico", "apiserver", "goldmane", "whisker", "tiers"} {
			s.statusOf(name).Expect(is("Available"), "True")
		}
		s.ExpectNoWrites(func() { s.OK("apply", "-f", "more") })
	})
	step(t, "a new CA replaces every pair, and the Installation alone is not deleted", func() {
		before := s.fingerprints(t)
		s.OK("certs", "rotate", "tigera-ca-private", "--timeout", "2m")
		after := s.fingerprints(t)
		for name, fingerprint := range before {
			if after[name] == fingerprint || len(after) != 7 {
				t.Errorf("%s has not been replaced, or there are not 7 certificates: %v", name, after)
			}
		}
		s.Fails([]string{"delete", "Installation/default", "--allow-data-loss"}, "nothing was changed", "which is part of")
	})

	// The sets would restore what the next steps delete.
	for _, name := range []string{"core", "more"} {
		set := s.Object("keelson.dev/v1alpha1", "AddonSet", name)
		set.Patch(`{"metadata":{"finalizers":null}}`)
		set.Delete()
	}
	s.Operator("--apis", "installation")
	step(t, "a failing companion says so, and leaves the Installation ready", func() {
		s.statusOf("whisker").Await(is("Available"), "True")
		pod := s.podOf(t, "whisker")
		pod.Patch(`{"metadata":{"labels":{"` + sandbox.SimulateLabel + `":"crash-loop"}}}`)
		s.statusOf("whisker").Await(degradedReason, "PodFailure")
		s.installation.Await(is("Ready"), "True")
		pod.Delete()
		s.statusOf("whisker").Await(is("Available"), "True")
	})
	step(t, "a policy that was edited through Calico's API is still known", func() {
		s.policy("default-deny").PatchAs("apiserver", `{"spec":{"selector":"!all()"},"metadata":{"ownerReferences":null,
			"labels":{"keelson.dev/managed":null,"app.kubernetes.io/managed-by":null},
			"annotations":{"keelson.dev/owner":null,"keelson.dev/applied":null,"keelson.dev/applied-digest":null,"projectcalico.org/metadata":"{}"}}}`)
		s.policy("default-deny").Await("{.spec.selector}", "k8s-app != 'calico-apiserver'")
	})
	step(t, "the API goes before its server, and default-deny before what it would cut off", func() {
		writes := s.Writes(func() {
			server.Delete()
			server.AwaitAbsent()
			s.policy("goldmane").AwaitAbsent()
		})
		deletions := slices.DeleteFunc(writes, func(r sandbox.Request) bool { return r.Verb != "delete" })
		expectOrder(t, deletions, "apiservices/v3.projectcalico.org", "deployments/calico-apiserver", "clusterroles/calico-crds")
		expectOrder(t, deletions, "networkpolicies/calico-system.default-deny", "networkpolicies/calico-system.goldmane")
		s.statusOf("apiserver").ExpectAbsent()
		s.statusOf("goldmane").Await(is("Available"), "True")
	})
	step(t, "without Goldmane, Felix stops sending and Whisker stays", func() {
		before := whisker.UID()
		s.Object(operatorAPI, "Goldmane", "default").Delete()
		s.node.Await(alias, "")
		s.statusOf("whisker").Await(degradedReason, "ResourceNotFound")
		whisker.Expect("{.metadata.uid}", before)
	})
	step(t, "deleting the Installation takes their pods before the network, and only with consent", func() {
		s.installation.Patch(`{"metadata":{"finalizers":["tigera.io/operator-cleanup","operator.tigera.io/whisker-controller"]}}`)
		s.installation.Delete()
		s.installation.AwaitContains(message("Ready"), "allow-data-loss")
		whisker.Expect("{.metadata.deletionTimestamp}", "")
		s.installation.Await(is("Stalled"), "True")
		writes := s.Writes(func() {
			s.installation.Patch(`{"metadata":{"annotations":{"keelson.dev/allow-data-loss":"true"}}}`)
			s.installation.AwaitAbsent()
		})
		expectOrder(t, writes, "deployments/calico-kube-controllers", "deployments/whisker", "serviceaccounts/whisker", "daemonsets/calico-node")
		s.namespace.ExpectAbsent()
		s.statusOf("whisker").AwaitContains(message("Degraded"), "Installation default, which does not exist")
	})
}

func TestPlanShowsWhatACompanionChangesElsewhere(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const restart = "DaemonSet calico-system/calico-node"
	s.Write("calico.yaml", installation("kubeletVolumePluginPath: None"))
	s.Apply()
	for _, change := range []func(){
		func() { s.Write("flows.yaml", companion("Goldmane")) },
		func() { s.Write("flows.yaml", "# Removed.\n") },
	} {
		change()
		if said := s.OK("plan", "-f", ".", "--prune").Stdout; !strings.Contains(said, restart) {
			t.Errorf("the plan lacks %s:\n%s", restart, said)
		}
		s.Apply("--prune")
		s.OK("plan", "-f", ".", "--exit-code")
	}
}
