package takeover

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/program"
)

func TestFlagsAreCarriedOver(t *testing.T) {
	for _, c := range []struct {
		of              *controller
		tag, args, want string
	}{
		{helmController, ":v1.6.3", "--watch-all-namespaces --log-level=info", ""},
		{helmController, "@sha256:1234", "", ""},
		{helmController, ":v1.4.5@sha256:1234", "", "--helm3-defaults=true"},
		{helmController, ":v1.5.0", "--feature-gates=A=true,UseHelm3Defaults=true --feature-gates B=false", "--helm3-defaults=true"},
		{helmController, "", "--no-cross-namespace-refs --default-service-account tenant", "--no-cross-namespace-refs=true --default-service-account=tenant"},
		{helmController, "", "--no-cross-namespace-refs=true --no-cross-namespace-refs=false --default-service-account=$(WHO)", "--default-service-account=someone"},
		{kustomizeController, ":v1.8.0", "", "--allow-undefined-variables=true"},
		{kustomizeController, ":v1.8.0", "--feature-gates=StrictPostBuildSubstitutions=true", ""},
		{kustomizeController, ":v1.9.0", "--feature-gates=StrictPostBuildSubstitutions=false", "--allow-undefined-variables=true"},
		{kustomizeController, ":v1.9.0", "--no-remote-bases=true --sops-age-secret=age", "--no-remote-bases=true --sops-age-secret=home/age"},
		{kustomizeController, "", "--sops-vault-configmap=vault --default-decryption-service-account=keys", "--default-decryption-service-account=keys --sops-vault-configmap=home/vault"},
		{helmController, "", "--default-kubeconfig-service-account=remote", "--default-kubeconfig-service-account=remote"},
		{sourceController, "", "--default-service-account=reader", "--default-source-service-account=reader"},
		{sourceController, "", "--events-addr=http://notification-controller.flux-system.svc.cluster.local./", ""},
		{sourceWatcher, "", "--events-addr=http://events.example.test/", "--events-addr=http://events.example.test/"},
		{fluxOperator, "", "--default-service-account=tenant", "--default-service-account=tenant"},
		{k3sController, "", "--namespace kube-system", "--namespace=kube-system --job-cluster-role=narrow"},
	} {
		container := &corev1.Container{
			Image: "registry.example.test:5000/controller" + c.tag, Args: strings.Fields(c.args),
			Env: []corev1.EnvVar{{Name: "WHO", Value: "someone"}, {Name: "JOB_CLUSTER_ROLE", Value: "narrow"}},
		}
		if got := strings.Join(c.of.flags(settings{program.Settings{Container: container}, "home"}), " "); got != c.want {
			t.Errorf("%s%s with %q: got %q, want %q", c.of.name, c.tag, c.args, got, c.want)
		}
	}
}
