package kustomization

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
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
		Components: spec.Components, IgnoreMissingComponents: spec.IgnoreMissingComponents,
	}
	for _, option := range spec.BuildMetadata {
		overlay.BuildMetadata = append(overlay.BuildMetadata, string(option))
	}
	for _, image := range spec.Images {
		overlay.Images = append(overlay.Images, types.Image{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest})
	}
	for _, patch := range spec.Patches {
		converted := types.Patch{Patch: patch.Patch}
		if t := patch.Target; t != nil {
			id := resid.ResId{Gvk: resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}, Name: t.Name, Namespace: t.Namespace}
			converted.Target = &types.Selector{ResId: id, LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector}
		}
		overlay.Patches = append(overlay.Patches, converted)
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
	in, secret := b.Inputs, b.ks.Spec.Decryption.SecretRef
	if secret == nil && b.options.AgeSecret != "" {
		namespace, name := path.Split(b.options.AgeSecret)
		in.Namespace, secret = cmp.Or(strings.TrimSuffix(namespace, "/"), keelsonv1.SystemNamespace), &fluxmeta.LocalObjectReference{Name: name}
	}
	data, err := in.Secret(ctx, secret)
	r.Keys = new(sops.KeysOf(data))
	r.Keys.Ambient = secret == nil || !b.Env.HasCluster()
	if err != nil && (b.preflight != nil || errors.Is(err, flux.ErrMissing)) {
		r.KeysMissing, r.KeysCause, err = err.Error(), fault.CauseOf(err), nil // It matters only if something is encrypted.
	}
	return r, err
}

// kustomize builds the folder, again each time that it has fetched what the files name, or found that it must do without.
func (b *build) kustomize(ctx context.Context, files *flux.Files, r recipe) (*kustomized, error) {
	remotes := b.newRemotes()
	var incomplete []string
	for {
		k := &kustomized{recipe: object.Digest(r), fetched: len(remotes.fetched) > 0}
		opener := &opener{build: b, kustomized: k, recipe: r}
		if r.Keys != nil {
			opener.decrypter = &sops.Decrypter{Keys: *r.Keys}
		}
		options := manifest.Options{Remote: remotes.fetched, Incomplete: incomplete, Decrypt: opener.file}
		result := manifest.BuildFS(files.FS(), filepath.FromSlash(r.Path), r.Overlay, options)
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
		for _, o := range result.Objects {
			k.objects = append(k.objects, opener.object(o))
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

// opener decrypts the inputs and the objects of one build.
type opener struct {
	build *build
	*kustomized
	recipe    recipe
	decrypter *sops.Decrypter
	// closedInput is set once an input has stayed encrypted.
	closedInput bool
	// fromInputs holds the decrypted values that kustomize may have put into any object.
	fromInputs []string
}

func (o *opener) file(at manifest.Position, formatName string, data []byte) ([]byte, error) {
	if o.decrypter == nil {
		return data, nil
	}
	plain, err := o.decrypter.File(formatName, data)
	if err != nil {
		o.closedInput = true
		o.refuse(at, "the file", err)
		return data, nil
	}
	return plain, nil
}

func (o *opener) object(built manifest.Object) addon.Previewed {
	member, name := addon.Previewed{Object: built}, object.RefOf(built.Unstructured).String()
	member.Tentative = o.closedInput && built.GroupVersionKind().GroupKind() == object.Secret
	switch {
	case flux.DecryptionDisabled(built.GetAnnotations()):
	case o.decrypter == nil && sops.HasMetadata(built.Unstructured):
		o.problems.Errorf(built.Position, "%s is encrypted with SOPS, and Kustomization %s has no spec.decryption", name, o.build.object.Name)
		member.Tentative = true
	case o.decrypter != nil && sops.IsEncrypted(built.Unstructured):
		encrypted := built.DeepCopy()
		if err := o.decrypter.Object(built.Unstructured); err == nil {
			member.Confidential = true
			secret.Mark(built.Unstructured, secret.Differences(built.Object, encrypted.Object))
		} else {
			member.Tentative = true
			if !o.closedInput {
				o.refuse(built.Position, name, err)
			}
		}
	}
	if fields := secret.Holding(built.Object, o.fromInputs); len(fields) > 0 {
		secret.Mark(built.Unstructured, fields)
	}
	return member
}

// refuse reports what stays encrypted. Before an apply, the key may be one that only the operator has.
func (o *opener) refuse(at manifest.Position, what string, err error) {
	noKey := errors.Is(err, sops.ErrNoKey)
	o.lacksKeys = o.lacksKeys || (noKey && o.recipe.KeysMissing != "")
	if noKey && o.build.preflight != nil {
		o.problems.Warnf(at, "%s stays encrypted: %v", what, err)
	} else {
		o.problems.Errorf(at, "%s cannot be decrypted: %v", what, err)
	}
}
