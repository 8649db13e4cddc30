package installation_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

func TestRenderIsTheSameEachTime(t *testing.T) {
	e := keelsontest.Offline(t)
	e.Write("calico.yaml", installation("")+named("overlay", "registry: registry.test/")+companion("Goldmane")+companion("Whisker"))
	first := e.OK("render", "-f", ".")
	if second := e.OK("render", "-f", "."); second.Stdout != first.Stdout {
		t.Error("two renderings differ")
	}
	for _, want := range []string{
		"image: registry.test/calico/node:v3.32.0", "image: registry.test/calico/whisker:v3.32.0", "tls.key: '***'", "name: ippools.crd.projectcalico.org",
	} {
		if !strings.Contains(first.Stdout, want) {
			t.Errorf("the rendering lacks %q", want)
		}
	}
}

func TestValidateNamesEveryErrorAtItsLine(t *testing.T) {
	e := keelsontest.Offline(t)
	e.Write("calico.yaml", `apiVersion: operator.tigera.io/v1
kind: Installation
metadata:
  name: default
  annotations:
    keelson.dev/typha-replicas: none
spec:
  variant: CalicoEnterprise
  calicoNetwork:
    ipPools:
    - cidr: 10.0.0.0/16
    - cidr: 10.1.0.0/16
      blockSize: 8
`)
	e.Fails([]string{"validate", "-f", "."}, "calico.yaml:6:", "calico.yaml:8:", "Calico Enterprise", "calico.yaml:13:", "ipPools[1].blockSize")
}

func TestRealManifests(t *testing.T) {
	paths, _ := filepath.Glob("../../../../shared/corpus/manifests/Installation/*.yaml")
	if len(paths) == 0 {
		t.Skip("no ../shared beside the checkout")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			must.Succeed(t, err)
			e := keelsontest.Offline(t)
			must.Succeed(t, os.WriteFile(filepath.Join(e.Dir, "calico.yaml"), text, 0o644))
			switch validate := []string{"validate", "-f", "."}; {
			case strings.Contains(string(text), "${"):
				e.Fails(validate, "calico.yaml:", "spec.calicoNetwork")
			case strings.Contains(string(text), "linuxDataplane: VPP"):
				e.Fails(validate, "Keelson does not run the VPP dataplane")
			case strings.Contains(string(text), "\n  version:"):
				if said := e.OK(validate...).Stderr; !strings.Contains(said, "version") {
					t.Errorf("no warning of the retired field in %q", said)
				}
			default:
				e.OK(validate...)
			}
		})
	}
}
