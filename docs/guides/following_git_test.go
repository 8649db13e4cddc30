package guides

import "testing"

func TestFollowingGit(t *testing.T) {
	g := newGuide(t, "following-git")
	g.ServeGit()
	g.ServeWebChart()
	g.Instead("keelson install", func() { g.Operator() })
	greeting := g.Object("v1", "ConfigMap", "example/example")
	g.After("keelson apply", func() { greeting.Expect("{.data.greeting}", "hello") })
	g.Follow()

	t.Log("uncommitted work is deployed until the next apply")
	g.Sh("sed -i s/hello/draft/ addons/example.yaml\nkeelson apply -f addons --source origin=.")
	greeting.Expect("{.data.greeting}", "draft")
	g.Sh("keelson apply -f addons\ngit restore addons")
	greeting.Expect("{.data.greeting}", "hello")

	t.Log("a deleted file's objects are pruned")
	g.Sh("git rm addons/web.yaml\ngit commit -m 'Remove web'\ngit push origin HEAD\nkeelson retry origin")
	g.Object("apps/v1", "Deployment", "example/web").AwaitAbsent()

	t.Log("deleting the root leaves what it applied, and a new root adopts that")
	uid := greeting.UID()
	g.Sh("keelson delete -f addons --timeout 1m")
	g.Object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "keelson-system/root").ExpectAbsent()
	g.Sh("keelson apply -f addons --timeout 1m")
	greeting.Expect("{.metadata.uid}", uid)
}
