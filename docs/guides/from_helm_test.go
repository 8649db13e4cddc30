package guides

import (
	"testing"

	"filippo.io/age"

	"github.com/keelson-dev/keelson/internal/must"
)

func TestFromHelm(t *testing.T) {
	g := newGuide(t, "from-helm")
	g.Need("helm")
	g.ServeWebChart()
	identity := must.Get(age.GenerateX25519Identity())
	g.Sh("export AGE_PUBLIC_KEY=" + identity.Recipient().String() + " SOPS_AGE_KEY=" + identity.String())
	g.Sh("helm install web web --repo https://charts.example.com --version 1.0.0 -n shop --create-namespace --set replicas=2,database.password=hunter2")
	g.Namespace = "shop"
	g.After("keelson plan", func() { g.ExpectHistory("web", "1 deployed") })
	g.Follow()

	g.Object("apps/v1", "Deployment", "web").Expect("{.spec.replicas}", "3")
	g.Sh(`test -z "$(grep -rl hunter2 addons)"
helm get values web -n shop | grep hunter2`)
}
