package manifest

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"testing/fstest"
)

// A shared build must be that of its own tree, whichever files differ from the last one's.
func TestSharedBuildsEqualFreshOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	configMap := func(name string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: '%d'}}", name, random.IntN(2))
	}
	contents := map[string]func() string{
		"app/a.yaml": func() string { return configMap("a") }, "app/b.yaml": func() string { return configMap("b") },
		"app/sub/c.yaml": func() string { return configMap("c") }, "base/d.yaml": func() string { return configMap("d") },
		"app/sub/kustomization.yaml": func() string { return "resources: [c.yaml, ../../base/d.yaml]" }, "unread.yaml": func() string { return configMap("e") },
	}
	names := []string{"app/a.yaml", "app/b.yaml", "app/sub/c.yaml", "base/d.yaml", "app/sub/kustomization.yaml", "unread.yaml"}
	builds, tree := new(Builds), fstest.MapFS{"app/README": {}}
	for step := range 150 {
		if name := names[random.IntN(len(names))]; random.IntN(3) == 0 {
			delete(tree, name)
		} else {
			tree[name] = &fstest.MapFile{Data: []byte(contents[name]())}
		}
		shared, fresh := builds.BuildFS(tree, "app", Overlay{}, Options{}), BuildFS(tree, "app", Overlay{}, Options{})
		if !reflect.DeepEqual(shared, fresh) {
			t.Fatalf("step %d: got %+v, want %+v", step, shared, fresh)
		}
		for _, o := range shared.Objects {
			o.SetName("changed by the caller")
		}
	}
}
