package workflow

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

// checkout makes a folder with the sub-folders addons and extra, and the given remotes as name=address.
func checkout(t *testing.T, remotes ...string) string {
	dir := t.TempDir()
	for _, name := range []string{"addons", "extra"} {
		must.Succeed(t, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	if len(remotes) == 0 {
		return dir
	}
	repository, err := git.PlainInit(dir, false)
	must.Succeed(t, err)
	for _, remote := range remotes {
		name, address, _ := strings.Cut(remote, "=")
		_, err := repository.CreateRemote(&config.RemoteConfig{Name: name, URLs: []string{address}})
		must.Succeed(t, err)
	}
	return dir
}

func configMapRef(namespace, name string) object.Ref {
	return object.Ref{Kind: "ConfigMap", Namespace: namespace, Name: name}
}

func storedSet(from, namespace string, inventory ...object.Ref) *keelsonv1.AddonSet {
	set := &keelsonv1.AddonSet{Spec: keelsonv1.AddonSetSpec{Origin: from, DefaultNamespace: namespace}}
	for _, ref := range inventory {
		set.Status.Inventory = append(set.Status.Inventory, keelsonv1.InventoryEntry(ref))
	}
	return set
}

func TestAnOriginNamesTheRemoteWithoutItsLogin(t *testing.T) {
	dir := checkout(t, "backup=https://other.example/copy.git", "origin=https://me:hunter2@Git.example/net.git")
	if got, want := originOf([]string{dir + "/extra", dir}).text, "git.example/net//, git.example/net//extra"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnotherOriginNeedsAName(t *testing.T) {
	plain, other := checkout(t), checkout(t)
	net, mon := checkout(t, "origin=git@git.example:net.git"), checkout(t, "origin=https://git.example/mon")
	fork := checkout(t, "origin=https://git.example/me/net", "upstream=https://git.example/net.git")
	link := filepath.Join(t.TempDir(), "link")
	must.Succeed(t, os.Symlink(plain, link))
	at := func(paths ...string) origin { return originOf(paths) }
	a, b := configMapRef("default", "a"), configMapRef("default", "b")
	from := func(recorded string) *keelsonv1.AddonSet { return storedSet(recorded, "default", a) }
	for name, c := range map[string]struct {
		set     *keelsonv1.AddonSet
		now     origin
		has     object.Ref
		refused bool
	}{
		"the same path":                   {from(plain), at(plain), b, false},
		"through a link":                  {from(plain), at(link), b, false},
		"another path":                    {from(plain), at(other), a, true},
		"a path is added":                 {from(plain), at(plain, other), b, false},
		"a path is left out":              {from(at(plain, other).text), at(plain), a, true},
		"a path has been deleted":         {from(at(plain, other+"/gone").text), at(plain), b, false},
		"another checkout":                {from("git.example/net//addons"), at(net + "/addons"), b, false},
		"a fork":                          {from("git.example/net//addons"), at(fork + "/addons"), b, false},
		"another folder of it":            {from("git.example/net//addons"), at(net + "/extra"), a, true},
		"another repository":              {from("git.example/net//"), at(mon), a, true},
		"a folder that has got a remote":  {from(net), at(net), b, false},
		"stdin with all objects":          {from("-"), at("-"), a, false},
		"stdin with other objects":        {from("-"), at("-"), b, true},
		"an older set with all objects":   {storedSet(plain, "", a), at(net), a, false},
		"an older set with other objects": {storedSet(plain, "", a), at(net), b, true},
		"a Rollout's own set":             {from("Rollout x"), origin{text: "Rollout x"}, b, false},
		"a Rollout with all objects":      {from(plain), origin{text: "Rollout x"}, a, false},
		"a Rollout with other objects":    {from(plain), origin{text: "Rollout x"}, b, true},
		"a folder over a Rollout's set":   {storedSet("Rollout x", "", a), at(plain), a, true},
	} {
		identity := folderIdentity{origin: c.now, objects: []object.Ref{c.has}}
		if err := identity.checkOrigin(c.set); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
		identity.explicit.Name = true
		if err := identity.checkOrigin(c.set); err != nil {
			t.Errorf("%s, with a name: %v", name, err)
		}
	}
}

func TestAnotherDefaultNamespaceNeedsTheFlag(t *testing.T) {
	before, now := configMapRef("old", "a"), configMapRef("new", "a")
	for name, c := range map[string]struct {
		set                 *keelsonv1.AddonSet
		defaulted, explicit bool
		// recorded is empty if the apply is refused.
		recorded string
	}{
		"unchanged":                   {storedSet("", "new", now), true, false, "new"},
		"changed":                     {storedSet("", "old", before), true, false, ""},
		"changed by the flag":         {storedSet("", "old", before), true, true, "new"},
		"changed, and used by none":   {storedSet("", "old", before), false, false, "old"},
		"an older set":                {storedSet("", "", now), true, false, "new"},
		"an older set, another place": {storedSet("", "", before), true, false, ""},
	} {
		identity := folderIdentity{namespace: "new", objects: []object.Ref{now}, explicit: Explicit{Namespace: c.explicit}}
		if c.defaulted {
			identity.defaulted = identity.objects
		}
		_, recorded := identity.record(c.set)
		if identity.checkNamespace(c.set) != nil {
			recorded = ""
		}
		if recorded != c.recorded {
			t.Errorf("%s: recorded %q, want %q", name, recorded, c.recorded)
		}
	}
}
