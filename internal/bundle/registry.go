package bundle

import (
	"errors"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/settings"
)

// Registry is where a cluster pulls a bundle's images from: a host, with or without a path.
type Registry string

// ParseRegistry checks HOST[:PORT][/PATH].
func ParseRegistry(text string) (Registry, error) {
	r := Registry(strings.TrimRight(strings.TrimPrefix(text, "oci://"), "/"))
	// A first part that does not look like a host would be taken for a path on Docker Hub.
	isHost := strings.ContainsAny(r.host(), ".:") || r.host() == "localhost"
	if ref, err := registry.ParseReference(string(r) + "/image"); err != nil || ref.Reference != "" || !isHost {
		return "", errors.New("the registry must be HOST[:PORT][/PATH] with no scheme or login, such as registry.example.com/mirror")
	}
	return r, nil
}

func (r Registry) host() string {
	host, _, _ := strings.Cut(string(r), "/")
	return host
}

// Has reports whether an image, or a path, lies in the registry.
func (r Registry) Has(name string) bool { return strings.HasPrefix(name+"/", string(r)+"/") }

// Mirrors returns the rules that send every pull to the registry. Those of a folder's own that do so already are kept, and win.
func (r Registry) Mirrors(own []keelsonv1.Mirror) settings.Mirrors {
	elsewhere := func(rule keelsonv1.Mirror) bool { return !r.Has(rule.Mirror) }
	return slices.Insert(slices.DeleteFunc(slices.Clone(own), elsewhere), 0, keelsonv1.Mirror{Source: "*", Mirror: string(r)})
}
