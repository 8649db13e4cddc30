package preflight

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/sops"
)

// vault decrypts the entry's own files, with the keys that the sops program would find.
type vault struct {
	sops.Decrypter
	// opened holds the names of the files that were decrypted, and closed why others were not.
	opened map[string]bool
	closed map[string]error
	// nameless marks the closed ones in which not even the names of the objects can be read.
	nameless map[string]bool
}

var encryptedKind = regexp.MustCompile(`(?m)^(kind: |\s"kind": ")ENC\[`)

func newVault() *vault {
	return &vault{Decrypter: sops.Decrypter{Keys: sops.Keys{Ambient: true}}, opened: map[string]bool{}, closed: map[string]error{}, nameless: map[string]bool{}}
}

func (v *vault) file(at manifest.Position, formatName string, data []byte) ([]byte, error) {
	if at.File == manifest.StdinName {
		return data, nil // It may have been through kustomize, so each object is decrypted alone.
	}
	plain, err := v.File(formatName, data)
	switch {
	case errors.Is(err, sops.ErrMixed):
		return data, nil
	case errors.Is(err, sops.ErrNoKey):
		v.closed[at.File] = err
		if v.nameless[at.File] = encryptedKind.Match(data); v.nameless[at.File] {
			return nil, nil
		}
		return data, nil
	case err != nil:
		return nil, fmt.Errorf("the file cannot be decrypted: %w", err)
	case !bytes.Equal(plain, data):
		v.opened[at.File] = true
	}
	return plain, nil
}

// unseal decrypts an object of the entry, or finds that it comes from something decrypted.
func (f *Folder) unseal(item *Item) {
	u, v := item.source.Unstructured, f.vault
	file := item.source.Position.File
	// A kustomization's inputs do not show in its objects' positions.
	fromInputs := isKustomization(item.source.Root) && (u.GroupVersionKind().GroupKind() == object.Secret || fault.Mentions(u.Object, v.Secrets))
	item.confidential = v.opened[file] || (fromInputs && len(v.opened) > 0)
	defer func() {
		if item.confidential {
			secret.Mark(u, secret.Holding(u.Object, v.InObjects))
		}
	}()
	if !sops.IsEncrypted(u) || strings.EqualFold(u.GetAnnotations()["kustomize.toolkit.fluxcd.io/decrypt"], "disabled") {
		return
	}
	switch err := v.Object(u); {
	case err == nil:
		item.confidential = true
	case errors.Is(err, sops.ErrNoKey):
		item.tentative = true
		delete(v.closed, file)
		f.reportClosed(item.at(), object.RefOf(u).String(), err)
	default:
		f.report(item, manifest.Error, fmt.Errorf("it cannot be decrypted: %w", err))
	}
}

func isKustomization(file string) bool { return manifest.IsKustomizationFile(filepath.Base(file)) }

// reportClosedFiles tells of what no object has told. Other tools' encrypted files are merely skipped.
func (f *Folder) reportClosedFiles() {
	for file, err := range f.vault.closed {
		if f.vault.nameless[file] || !slices.Contains(f.files, resolved(file)) {
			f.reportClosed(manifest.Position{File: file}, "the file", err)
		}
	}
}

// reportClosed lets only the commands that write nothing go on without a key.
func (f *Folder) reportClosed(at manifest.Position, what string, err error) {
	if f.options.Cluster == nil {
		f.Problems.Warnf(at, "%s stays encrypted: %v", what, err)
	} else {
		f.Problems.Errorf(at, "%s cannot be decrypted: %v; name the key's file in SOPS_AGE_KEY_FILE, or import the key into GnuPG", what, err)
	}
}

// Sealed returns the decrypted objects of the entry. The set holds only their names, so the command
// must write them.
func (f *Folder) Sealed() (objects []*object.Object) {
	for _, item := range f.Items {
		if item.Parent == nil && item.confidential {
			objects = append(objects, item.Object)
		}
	}
	return objects
}

func seal(u *unstructured.Unstructured) {
	annotate(u, apply.AnnotationDecrypted, object.Digest(u.Object))
}

// envelope is what a set may store of a sealed object: its name, and what Keelson is told about it.
func envelope(o *object.Object) *object.Object {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(o.GroupVersionKind())
	u.SetName(o.Name)
	u.SetNamespace(o.Namespace)
	annotations := maps.Clone(o.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, keelsonv1.GroupName+"/") })
	u.SetAnnotations(annotations)
	return object.FromUnstructured(u)
}
