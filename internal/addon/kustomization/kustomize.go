package kustomization

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sops"
	"github.com/keelson-dev/keelson/internal/source"
)

// recipe is all that decides what kustomize and decryption give.
type recipe struct {
	Files, Path string
	Overlay     manifest.Overlay
	// Keys is nil without spec.decryption. KeysMissing says why it holds none of its Secret's.
	Keys        *sops.Keys
	KeysMissing string
	KeysCause   fault.Cause
	// Logins and Account are how key services are asked.
	Logins  sops.Credentials
	Account string
}

// kustomized is a folder once it is built and decrypted.
type kustomized struct {
	recipe   string
	objects  []addon.Previewed
	problems manifest.Problems
	files    []string
	contents manifest.Contents
	secrets  []string
	// lacksKeys is set if something is encrypted and the Secret with the keys does not exist.
	lacksKeys bool
	// fetched is set if it holds what a URL gave.
	fetched bool
}

func (b *build) overlay() manifest.Overlay {
	spec := b.ks.Spec
	overlay := manifest.Overlay{
		Namespace: spec.TargetNamespace, NamePrefix: spec.NamePrefix, NameSuffix: spec.NameSuffix,
		Patches: flux.Patches(spec.Patches), Components: spec.Components, IgnoreMissingComponents: spec.IgnoreMissingComponents,
	}
	for _, option := range spec.BuildMetadata {
		overlay.BuildMetadata = append(overlay.BuildMetadata, string(option))
	}
	for _, image := range spec.Images {
		overlay.Images = append(overlay.Images, types.Image{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest})
	}
	return overlay
}

// recipeOf checks the path, and reads the keys.
func (b *build) recipeOf(ctx context.Context, files *flux.Files) (recipe, error) {
	r := recipe{Files: files.ContentDigest, Path: path.Clean(strings.TrimLeft(b.ks.Spec.Path, "/")), Overlay: b.overlay()}
	var problem error
	if !fs.ValidPath(r.Path) {
		problem = fmt.Errorf("path %s leads outside the source", b.ks.Spec.Path)
	} else if entries, err := fs.ReadDir(files.FS(), r.Path); errors.Is(err, source.ErrNotStored) {
		problem = fmt.Errorf("%s: %w", files.Source, err)
	} else if err != nil {
		problem = fmt.Errorf("%s has no folder %s; %s", files.Source, r.Path, files.AdviceIfMissing())
	} else if len(entries) == 0 && r.Path == "." {
		problem = fmt.Errorf("%s has no files; check its ignore rules", files.Source)
	}
	if problem != nil {
		return r, fault.AtField(fault.WithReason(fluxmeta.ArtifactFailedReason, fault.Stall(problem)), "spec", "path")
	}
	if b.ks.Spec.Decryption == nil {
		return r, nil
	}
	err := b.readKeys(ctx, &r)
	return r, err
}

// kustomize builds the folder, again each time that it has fetched what the files name, or found that it must do without.
func (b *build) kustomize(ctx context.Context, files *flux.Files, r recipe) (*kustomized, error) {
	remotes := b.newRemotes()
	services := sync.OnceValue(func() *sops.Services { return b.keyServices(ctx, r) })
	var incomplete []string
	for {
		k := &kustomized{recipe: object.Digest(r), fetched: len(remotes.fetched) > 0}
		opener := &opener{build: b, kustomized: k, recipe: r, source: files, services: services}
		if r.Keys != nil {
			opener.decrypter = &sops.Decrypter{Keys: *r.Keys, StandIn: b.decryptionStandIn()}
		}
		options := manifest.Options{Remote: remotes.fetched, Incomplete: incomplete, Decrypt: opener.file}
		result := b.options.Builds.BuildFS(files.FS(), filepath.FromSlash(r.Path), r.Overlay, options)
		before := len(remotes.fetched)
		for _, resource := range result.Remote {
			if err := remotes.fetch(ctx, resource, &k.problems); err != nil {
				return nil, err
			}
		}
		if len(remotes.fetched) > before {
			continue
		}
		if result.Incomplete != nil {
			incomplete = result.Incomplete
			continue
		}
		k.problems, k.contents = append(k.problems, result.Problems...), result.Contents
		if b.preflight != nil {
			k.problems = k.problems.With(k.contents.Suspicious())
		}
		if opener.decrypter != nil {
			opener.fromInputs = slices.Clone(opener.decrypter.InObjects)
		}
		if b.Unit.Kubeconfig == nil {
			result.Objects = flux.WithSync(result.Objects, &k.problems)
		}
		for _, o := range result.Objects {
			k.objects = append(k.objects, opener.object(o))
		}
		if opener.failure != nil {
			return nil, fault.WithReason(fluxmeta.BuildFailedReason, opener.failure)
		}
		if opener.decrypter != nil {
			k.secrets = opener.decrypter.Secrets
		}
		b.locate(k, files, result.Files)
		return k, nil
	}
}

// locate names each file as its author knows it.
func (b *build) locate(k *kustomized, files *flux.Files, read []string) {
	place := func(name string) (shown, local string) {
		if strings.Contains(name, "://") {
			return name, ""
		}
		at := files.Locate(filepath.ToSlash(name))
		if b.preflight == nil {
			return at.Path, ""
		}
		return b.preflight.Locate(at.Source, at.Path)
	}
	for i := range k.objects {
		k.objects[i].Position.File, _ = place(k.objects[i].Position.File)
	}
	for i := range k.problems {
		k.problems[i].Position.File, _ = place(k.problems[i].Position.File)
	}
	for _, name := range read {
		if _, local := place(name); local != "" {
			k.files = append(k.files, local)
		}
	}
}
