package controllermanager_test

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

func TestRenderNeedsNoCluster(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.Write("kcm.yaml", strings.Replace(manifest(withFlags(`kube-api-qps: ["50"]`)), "cluster}", `cluster, annotations: {keelson.dev/rotate-csr-signer: "true"}}`, 1))
	rendered := e.OK("render", "-f", ".", "--show-secrets").Stdout
	expectIn(t, rendered, "name: keelson-controller-manager", "kube-api-qps:", "name: keelson-installer", "name: keelson-csr-signer")
	if again := e.OK("render", "-f", ".", "--show-secrets").Stdout; again != rendered {
		t.Errorf("a second rendering differs:\n%s\n%s", rendered, again)
	}
}

func TestRenderShowsOpenShiftsObjectsBesideAnInfrastructure(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.Vars = append(e.Vars, "IMAGE=kcm:1", "TOOLS_IMAGE=")
	e.Write("all.yaml", keelsontest.Stream(openShift, manifest(observed)))
	expectIn(t, e.OK("render", "-f", ".").Stdout, "name: kube-controller-manager-pod", "--cluster-name=one", "image: kcm:1", "image: ${TOOLS_IMAGE}")
}

func TestValidateNamesTheKeyAndItsLine(t *testing.T) {
	t.Parallel()
	e := keelsontest.Offline(t)
	e.Write("kcm.yaml", manifest(withFlags("kube-api-qps: [50]")))
	result := e.Fails([]string{"validate", "-f", "."})
	expectIn(t, result.Stdout+result.Stderr, "kcm.yaml:8", "extendedArguments.kube-api-qps must be a list of strings")

	e.Write("kcm.yaml", manifest("  unsupportedConfigOverrides: {ExtendedArguments: {}}"))
	result = e.OK("validate", "-f", ".")
	expectIn(t, result.Stdout+result.Stderr, "ExtendedArguments is not a known key")
}
