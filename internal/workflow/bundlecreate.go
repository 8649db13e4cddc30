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
	"sync"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/bundle"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/settings"
	"github.com/keelson-dev/keelson/internal/source"
)

// largeContent is the size of charts and sources from which a person is told that the cluster will store them.
const largeContent = 64 << 20

// BundleRequest is a folder to make a bundle of.
type BundleRequest struct {
	preflight.Options
	Explicit Explicit
	To       string
	// Images adds those that the folder needs, and ExtraImages any others.
	Images      bool
	ExtraImages []string
	Platforms   bundle.Platforms
}

// CreatedBundle tells what a new bundle holds.
type CreatedBundle struct {
	bundle.Summary
	Name string `json:"name"`
	// Fetched counts the charts, sources and remote resources.
	Fetched int `json:"fetched"`
	Images  int `json:"images"`
}

// UnbundledError lists the add-ons whose charts, sources or images are not all known.
type UnbundledError struct{ Addons []preflight.Unrendered }

func (e *UnbundledError) Error() string { return "some add-ons could not be bundled" }

// CreateBundle checks a folder as apply would, and writes what that read and fetched. It starts from an
// empty cache, so that every answer is the server's of now.
func (s *Session) CreateBundle(ctx context.Context, request BundleRequest) (created CreatedBundle, err error) {
	cache, err := os.MkdirTemp("", "keelson-cache-")
	if err != nil {
		return created, err
	}
	defer func() { _ = os.RemoveAll(cache) }()
	fetcher, recording := source.NewFetcher(cache), &recording{recorders: map[object.Ref]*source.Recorder{}}
	fetcher.UseLocalLogins()
	options := request.Options
	options.Frontends, options.Builder = frontendsWith(s.settings, fetcher), recording.build
	options.ForBundle, options.WithoutSettings, options.Folders = true, true, preflight.Folders{}
	folder, err := s.Check(ctx, options)
	if err != nil {
		return created, err
	}
	unknown := folder.Unpinned()
	if request.Images {
		unknown = folder.Unfetched()
	}
	if len(unknown) > 0 {
		return created, &UnbundledError{unknown}
	} else if len(folder.Items) == 0 {
		return created, errors.New("the manifests hold no objects")
	}
	draft, err := request.draft(folder, len(options.Folders) > 0)
	if err != nil {
		return created, err
	}
	recording.addTo(draft, folder)
	s.warnOfBundle(draft, folder)
	pull := bundle.Pull{Images: request.ExtraImages, Platforms: request.Platforms, Fetcher: fetcher, Progress: s.report.Step}
	if request.Images {
		needed, err := s.imagesToCopy(ctx, folder, request.ExtraImages)
		if err != nil {
			return created, err
		}
		pull.Images = append(needed, pull.Images...)
	}
	if err := draft.AddImages(ctx, pull); err != nil {
		return created, err
	}
	created = CreatedBundle{Name: draft.Name, Fetched: len(draft.PinsFor("", "").Digests()), Images: len(draft.Images)}
	created.Summary, err = draft.Write(ctx, request.To)
	return created, err
}

// draft returns a bundle with the local files. usedCheckout says that the Git checkout was read in place of some source.
func (r BundleRequest) draft(folder *preflight.Folder, usedCheckout bool) (d *bundle.Draft, err error) {
	variables, _ := r.Variables.Read() // The check has read them.
	d = &bundle.Draft{Content: map[string][]byte{}, Config: bundle.Config{
		Name: r.Set, Namespace: r.Namespace, ExplicitName: r.Explicit.Name, ExplicitNamespace: r.Explicit.Namespace,
		Variables: slices.Sorted(maps.Keys(variables)),
	}}
	local := bundle.Folder{Paths: r.Paths, Sources: map[string]string{}}
	for _, standIn := range folder.StandIns() {
		local.Sources[standIn.Pattern.String()] = standIn.Dir
	}
	entry, _ := filepath.Abs(r.Paths[0]) // It has been read, so there is a working directory.
	if root, remotes := source.Remotes(source.ResolveLinks(entry)); len(remotes) > 0 || usedCheckout {
		local.Checkout, local.Remotes = root, remotes
	}
	ofSources, others := folder.AllRead()
	if usedCheckout {
		local.Ignored = others
	}
	read := slices.Concat(ofSources, others)
	if target, err := filepath.Abs(r.To); err == nil && slices.Contains(read, source.ResolveLinks(target)) {
		return nil, fmt.Errorf("%s is one of the files to bundle; choose another for --to", r.To)
	}
	if d.Folder, d.Archive, err = bundle.PackFolder(local, read, folder.Placeholders()); err != nil {
		return nil, err
	}
	for _, item := range folder.Items {
		if named, chart := folder.LocalChart(item); chart != nil {
			d.Content[content.Digest(chart)] = chart
			d.Charts = append(d.Charts, bundle.LocalChart{Object: named, Digest: content.Digest(chart)})
		}
		if item.Object.Ref() == settings.Ref {
			d.Mirrors = mirrorsOf(item.Object)
		}
	}
	return d, nil
}

func (s *Session) warnOfBundle(draft *bundle.Draft, folder *preflight.Folder) {
	var size int64
	for _, data := range draft.Content {
		size += int64(len(data))
	}
	if size > largeContent {
		s.report.Warning(fmt.Sprintf("its charts and sources take %s, which the cluster will store in Secrets; "+
			"to leave files of a source out, use its ignore or sparseCheckout", bundle.Size(size)))
	}
	for _, item := range folder.Items {
		if item.Rendering == nil || item.Rendering.Err != nil {
			continue
		}
		if addons := slices.DeleteFunc(object.Refs(item.Rendering.Everything()), func(ref object.Ref) bool { return !folder.IsAddon(ref) }); len(addons) > 0 {
			s.report.Warning(fmt.Sprintf("the chart of %s installs %s, whose own charts and sources are not in the bundle", item.Object.Ref(), object.Abridge(addons)))
		}
	}
}

// imagesToCopy returns the images that a mirror must hold, and warns of those that it suspects and that are not among the extras.
func (s *Session) imagesToCopy(ctx context.Context, folder *preflight.Folder, extras []string) (names []string, err error) {
	list, _, err := ListImages(ctx, folder)
	suspected := slices.DeleteFunc(list.Suspected, func(suspect SuspectedImage) bool { return slices.Contains(extras, suspect.Image) })
	for _, suspect := range suspected {
		s.report.Warning(suspect.String())
	}
	if len(suspected) > 0 {
		s.report.Note("the bundle has only the images that are listed; add others with --image")
	}
	for _, use := range list.Images {
		if strings.Contains(use.Image, object.Masked) {
			return nil, fmt.Errorf("%s has an image whose name is secret; leave out --images, and name each image with --image", use.UsedBy[0])
		}
		names = append(names, use.CopyFrom)
	}
	return names, err
}

// recording keeps what each add-on has fetched.
type recording struct {
	mu        sync.Mutex
	recorders map[object.Ref]*source.Recorder
}

// build is an addon.Builder.
func (r *recording) build(ctx context.Context, frontend addon.Frontend, o *object.Object, env addon.Env) (*addon.Unit, error) {
	r.mu.Lock()
	recorder := r.recorders[o.Ref()]
	if recorder == nil {
		recorder = new(source.Recorder)
		r.recorders[o.Ref()] = recorder
	}
	r.mu.Unlock()
	within := func(ctx context.Context) context.Context { return source.WithRecorder(ctx, recorder) }
	return addon.BuildWithin(ctx, within, func(ctx context.Context) (*addon.Unit, error) {
		// An add-on fetches nothing while it waits for a kubeconfig, which only the cluster may have.
		local, remote := bootstrap.WithoutKubeconfig(o)
		unit, err := frontend.Build(ctx, local, env)
		if remote && unit != nil {
			unit.Kubeconfig = []byte{}
		}
		return unit, err
	})
}

// addTo gives a draft the answers, and lists the sets through which they reach their add-ons.
func (r *recording) addTo(draft *bundle.Draft, folder *preflight.Folder) {
	above := map[object.Ref]bool{}
	for _, item := range folder.Items {
		if recorder := r.recorders[item.Object.Ref()]; recorder != nil && len(recorder.Pins()) > 0 {
			for set := item.Parent; set != nil; set = set.Parent {
				above[set.Object.Ref()] = true
			}
		}
	}
	defaulted := folder.Defaulted()
	for _, ref := range slices.SortedFunc(maps.Keys(r.recorders), object.Compare) {
		pins := r.recorders[ref].Pins()
		if len(pins) > 0 || above[ref] {
			draft.Addons = append(draft.Addons, bundle.Addon{Ref: ref, Defaulted: slices.Contains(defaulted, ref), Pins: pins})
		}
		for _, pin := range pins {
			draft.Content[pin.Digest] = r.recorders[ref].Content(pin.Digest)
		}
	}
}
