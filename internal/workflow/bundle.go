package workflow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/bundle"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/source"
)

// Bundled is a bundle that has been checked, with its folder unpacked in a temporary directory.
type Bundled struct {
	file *bundle.Bundle
	dir  string
}

// OpenBundle refuses a damaged bundle. The caller must close any other.
func OpenBundle(ctx context.Context, name string) (*Bundled, error) {
	file, err := bundle.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "keelson-bundle-")
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	b := &Bundled{file, source.ResolveLinks(dir)}
	if err := file.Unpack(b.dir); err != nil {
		return nil, errors.Join(fmt.Errorf("unpack %s: %w", name, err), b.Close())
	}
	return b, nil
}

// Close removes the unpacked folder.
func (b *Bundled) Close() error { return errors.Join(b.file.Close(), os.RemoveAll(b.dir)) }

func (b *Bundled) local(name string) string { return filepath.Join(b.dir, filepath.FromSlash(name)) }

// UseBundle has a request take its manifests from a bundle, and with a registry its images from there. The
// request's own name and namespace stay if they are explicit.
func (s *Session) UseBundle(request *ApplyRequest, b *Bundled, registry bundle.Registry) (err error) {
	config := &b.file.Config
	if !request.Explicit.Name {
		request.Set, request.Explicit.Name = config.Name, config.ExplicitName
	}
	if !request.Explicit.Namespace && config.ExplicitNamespace {
		request.Namespace, request.Explicit.Namespace = config.Namespace, true
	}
	// Whatever the checkout stood in for when the bundle was made is among its sources.
	request.Paths, request.NoCheckout = nil, true
	for _, name := range config.Folder.Paths {
		request.Paths = append(request.Paths, b.local(name))
	}
	for _, name := range slices.Sorted(maps.Keys(config.Folder.Sources)) {
		pattern, err := object.ParsePattern(name)
		if err != nil {
			return fmt.Errorf("the bundle's source %q: %w", name, err)
		}
		request.StandIns = append(request.StandIns, preflight.StandIn{Name: name, Pattern: pattern, Dir: b.local(config.Folder.Sources[name])})
	}
	if request.Bundle, err = b.contentFor(request.Set, request.Namespace); err != nil {
		return err
	}
	request.Bundle.Registry = registry
	return s.describeBundle(b.file, request)
}

func (b *Bundled) contentFor(set, namespace string) (*preflight.Bundle, error) {
	use := &preflight.Bundle{Dir: b.dir, Pins: b.file.PinsFor(set, namespace), Content: map[string][]byte{}, Charts: map[object.Ref][]byte{}}
	pins, err := use.Pins.Encode()
	if err != nil {
		return nil, err
	}
	use.Name = content.Name(set, content.Digest(pins))
	if len(use.Pins.Addons) > 0 {
		use.Content[use.Name] = pins
	}
	for _, digest := range use.Pins.Digests() {
		if use.Content[content.Name(set, digest)], err = b.file.Content(digest); err != nil {
			return nil, err
		}
	}
	for _, chart := range b.file.Charts {
		if use.Charts[chart.Object], err = b.file.Content(chart.Digest); err != nil {
			return nil, err
		}
	}
	return use, nil
}

// describeBundle says which bundle is in use, and what differs from an apply of its folder.
func (s *Session) describeBundle(file *bundle.Bundle, request *ApplyRequest) error {
	s.report.Step("bundle: " + file.Digest)
	var verified []object.Ref
	for _, addon := range request.Bundle.Pins.Addons {
		if slices.ContainsFunc(addon.Pins, func(pin source.Pin) bool { return pin.Verified }) {
			verified = append(verified, addon.Ref)
		}
	}
	if len(verified) > 0 {
		s.report.Note(fmt.Sprintf("signatures for %s were verified when the bundle was made, and are not verified again; "+
			"compare the bundle's digest with the one that keelson bundle create printed", object.Abridge(verified)))
	}
	given, err := request.Variables.Read()
	lacking := slices.DeleteFunc(slices.Clone(file.Variables), func(name string) bool {
		_, found := given[name]
		return found
	})
	if err == nil && len(lacking) > 0 {
		s.report.Warning(fmt.Sprintf("the bundle was made with the variables %s, and does not hold their values; "+
			"pass them again unless the cluster defines them", strings.Join(lacking, ", ")))
	}
	return err
}

// WarnOfImages names the images that pods will pull and that the bundle has not put in the registry. A chart may
// render others for this cluster than it did for the bundle, and an add-on may skip the mirrors.
func (a *Apply) WarnOfImages(ctx context.Context, b *Bundled, registry bundle.Registry) {
	if registry == "" || len(b.file.Images) == 0 {
		return
	}
	list, _, _ := ListImages(ctx, a.folder) // The check has reported what is wrong with the settings.
	provided := b.file.Provides(registry)
	for _, use := range list.Images {
		if !provided(use.Image) && !strings.Contains(use.Image, object.Masked) {
			a.session.report.Warning(fmt.Sprintf("%s will pull %s, which is not among the bundle's images in %s", use.UsedBy[0], use.Image, registry))
		}
	}
}
