package preflight

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/sops"
)

// decrypter decrypts the entry's own files, with the keys that the sops program would find. Only a command
// that has a cluster asks a key service, as the process itself.
type decrypter struct {
	sops.Decrypter
	// decrypted holds the names of the files that were decrypted, and undecrypted why others were not.
	decrypted   map[string]bool
	undecrypted map[string]error
	// nameless marks the undecrypted ones in which not even the names of the objects can be read.
	nameless map[string]bool
	// fileSalts and itemSalts are those of the documents that each was decrypted from.
	fileSalts map[string][]string
	itemSalts map[*Item][]string
}

func newDecrypter(ctx context.Context, options Options) *decrypter {
	d := &decrypter{
		Decrypter: sops.Decrypter{Keys: sops.Keys{Ambient: true}}, decrypted: map[string]bool{}, undecrypted: map[string]error{}, nameless: map[string]bool{},
		fileSalts: map[string][]string{}, itemSalts: map[*Item][]string{},
	}
	if options.Assume != nil {
		d.StandIn = func() {
			options.Assume(addonset.Ref(options.Set), "has stand-ins for the values that no available key decrypts")
		}
	} else if options.Cluster != nil && !options.Offline {
		d.Services = sops.NewServices(ctx, sops.Access{})
	}
	return d
}

func (d *decrypter) file(at manifest.Position, formatName string, data []byte) ([]byte, error) {
	if at.File == manifest.StdinName {
		return data, nil // It may have been through kustomize, so each object is decrypted alone.
	}
	d.Salts = nil
	plain, err := d.File(formatName, data)
	switch {
	case errors.Is(err, sops.ErrMixed):
		return data, nil
	case errors.Is(err, sops.ErrNoKey):
		d.undecrypted[at.File] = err
		if d.nameless[at.File] = sops.HidesKind(data); d.nameless[at.File] {
			return nil, nil
		}
		return data, nil
	case err != nil:
		return nil, fmt.Errorf("the file cannot be decrypted: %w", err)
	case !bytes.Equal(plain, data):
		d.decrypted[at.File], d.fileSalts[at.File] = true, d.Salts
	}
	return plain, nil
}

// decrypt decrypts an object of the entry, or finds that it comes from something decrypted.
func (f *Folder) decrypt(item *Item) {
	u, d := item.source.Unstructured, f.decrypter
	file := item.source.Position.File
	// A kustomization's inputs do not show in its objects' positions.
	fromInputs := isKustomization(item.source.Root) && (u.GroupVersionKind().GroupKind() == object.Secret || fault.Mentions(u.Object, d.Secrets))
	item.confidential = d.decrypted[file] || (fromInputs && len(d.decrypted) > 0)
	d.Salts = slices.Clone(d.fileSalts[file])
	if fromInputs {
		d.Salts = slices.Concat(slices.Collect(maps.Values(d.fileSalts))...)
	}
	defer func() {
		if item.confidential {
			d.itemSalts[item] = slices.Compact(slices.Sorted(slices.Values(d.Salts)))
			secret.Mark(u, secret.Holding(u.Object, d.InObjects))
		}
	}()
	if !sops.IsEncrypted(u) || bootstrap.StaysEncrypted(u) {
		return
	}
	switch err := d.Object(u); {
	case err == nil:
		item.confidential = true
	case errors.Is(err, sops.ErrNoKey):
		item.tentative = true
		delete(d.undecrypted, file)
		f.reportUndecrypted(item.at(), object.RefOf(u).String(), err)
	default:
		f.report(item, manifest.Error, fmt.Errorf("it cannot be decrypted: %w", err))
	}
}

func isKustomization(file string) bool { return manifest.IsKustomizationFile(filepath.Base(file)) }

// reportUndecryptedFiles reports the files for which no object has reported the missing key. Other tools' encrypted files are merely skipped.
func (f *Folder) reportUndecryptedFiles() {
	for file, err := range f.decrypter.undecrypted {
		if f.decrypter.nameless[file] || !slices.Contains(f.files, bootstrap.ResolvePath(file)) {
			f.reportUndecrypted(manifest.Position{File: file}, "the file", err)
		}
	}
}

// reportUndecrypted lets only the commands that write nothing go on without a key.
func (f *Folder) reportUndecrypted(at manifest.Position, what string, err error) {
	switch {
	case f.options.Cluster == nil:
		f.Problems.Warnf(at, "%s stays encrypted: %v", what, err)
	case errors.Is(err, sops.ErrService):
		f.Problems.Errorf(at, "%s cannot be decrypted: %v", what, err)
	default:
		f.Problems.Errorf(at, "%s cannot be decrypted: %v; check that SOPS_AGE_KEY_FILE names a file with the key, or import the key into GnuPG", what, err)
	}
}

// Decrypted returns the decrypted objects of the entry. The set holds only their names, so the command
// must write them.
func (f *Folder) Decrypted() (objects []*object.Object) {
	for _, item := range f.Items {
		if item.Parent == nil && item.confidential {
			objects = append(objects, item.Object)
		}
	}
	return objects
}

// markDecrypted adds the digest by which the set tells that the command has written the object. It is stored apart
// from the object, and goes into the set's revision, so its salt must keep anyone without the key from testing a guess.
func (f *Folder) markDecrypted(item *Item) {
	u := item.source.Unstructured
	annotate(u, apply.AnnotationDecrypted, object.Digest(f.decrypter.itemSalts[item], u.Object))
}

// stub is what a set may store of a decrypted object: its name, and what Keelson is told about it.
func stub(o *object.Object) *object.Object {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(o.GroupVersionKind())
	u.SetName(o.Name)
	u.SetNamespace(o.Namespace)
	annotations := maps.Clone(o.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, keelsonv1.GroupName+"/") })
	u.SetAnnotations(annotations)
	return object.FromUnstructured(u)
}
