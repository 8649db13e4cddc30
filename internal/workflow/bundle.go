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

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/bundle"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/settings"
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
	if registry != "" && len(config.Images) == 0 {
		return errors.New("--registry: the bundle has no images; make it with keelson bundle create --images, " +
			"or if the registry was filled another way, set mirrors in the folder's ClusterSettings")
	}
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
	request.Bundle.Registry, request.Bundle.Variables = registry, config.Variables
	s.describeBundle(b.file, request)
	return nil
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
func (s *Session) describeBundle(file *bundle.Bundle, request *ApplyRequest) {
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
}

// WarnOfRegistry tells what follows from --registry, and may not be meant.
func (a *Apply) WarnOfRegistry(ctx context.Context, b *Bundled, registry bundle.Registry) {
	if registry != "" {
		a.warnOfMirrors(ctx)
		a.warnOfImages(ctx, b, registry)
	}
}

// warnOfMirrors names the mirrors that the cluster has now, and will lose.
func (a *Apply) warnOfMirrors(ctx context.Context) {
	live, _ := a.session.Cluster.Fetch(ctx, settings.Ref, "") // The plan and the engine report one that cannot be read.
	next := byRef(a.request.Objects)[settings.Ref]
	if live == nil || next == nil {
		return
	}
	var lost []string
	kept := mirrorsOf(next)
	for _, rule := range mirrorsOf(object.FromUnstructured(live)) {
		if !slices.Contains(kept, rule) {
			lost = append(lost, rule.Source+" to "+rule.Mirror)
		}
	}
	if len(lost) > 0 {
		a.session.report.Warning(fmt.Sprintf("--registry replaces these mirrors of the cluster's ClusterSettings: %s; "+
			"that holds for the add-ons of every set", strings.Join(lost, ", ")))
	}
}

// mirrorsOf returns none for ClusterSettings that cannot be decoded, which their own check reports.
func mirrorsOf(o *object.Object) []keelsonv1.Mirror {
	var decoded keelsonv1.ClusterSettings
	if o.Decode(&decoded) != nil {
		return nil
	}
	return decoded.Spec.Mirrors
}

// warnOfImages names the images that pods will pull and that the bundle has not put in the registry. A chart may
// render others for this cluster than it did for the bundle, and an add-on may skip the mirrors.
func (a *Apply) warnOfImages(ctx context.Context, b *Bundled, registry bundle.Registry) {
	list, _, _ := ListImages(ctx, a.folder) // The check has reported what is wrong with the settings.
	provided := b.file.Provides(registry)
	for _, use := range list.Images {
		if !provided(use.Image) && !strings.Contains(use.Image, object.Masked) {
			a.session.report.Warning(fmt.Sprintf("%s will pull %s, which is not among the bundle's images in %s", use.UsedBy[0], use.Image, registry))
		}
	}
}
