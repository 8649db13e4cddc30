package guides

import (
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestAirGap(t *testing.T) {
	g := newGuide(t, "air-gap")
	charts, public, private := sourcetest.NewRepository(t, sourcetest.Options{}), sourcetest.NewRegistry(t, sourcetest.Options{}), sourcetest.NewRegistry(t, sourcetest.Options{})
	web := strings.NewReplacer("NAMESPACE", "default", "registry.example.com/app:1", "images.example.com/team/web:1.4.0").Replace(keelsontest.Deployment("web", ""))
	charts.Add(sourcetest.Chart(t, "web", "1.4.0", map[string]string{"templates/web.yaml": web}))
	image := must.Get(random.Image(1000, 2))
	must.Succeed(t, remote.Write(must.Get(name.NewTag(public.Host+"/team/web:1.4.0")), image))
	g.Serve("charts.example.com", charts.Host)
	g.Serve("images.example.com", public.Host)
	g.After("keelson bundle create", func() {
		g.Handle("charts.example.com", nil)
		g.Handle("images.example.com", nil)
		g.Serve("registry.example.com", private.Host)
		g.Sh("rm -r addons")
	})
	g.Follow()

	pushed := must.Get(remote.Head(must.Get(name.NewTag(private.Host + "/mirror/images.example.com/team/web:1.4.0"))))
	if want := must.Get(image.Digest()); pushed.Digest != want {
		t.Errorf("the registry has %s, want %s", pushed.Digest, want)
	}
}
