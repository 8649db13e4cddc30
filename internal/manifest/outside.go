package manifest

import (
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
)

// Options give a load what is not in the files as they are.
type Options struct {
	// Decrypt, if set, is given each file that could be encrypted as a whole, with a name whose
	// extension says its format. It returns the data unchanged if that is not encrypted.
	Decrypt func(at Position, formatName string, data []byte) ([]byte, error)
	// Skip, if set, picks the manifests and the kustomization files, by resolved name, that a load passes over.
	Skip func(resolved string) bool
	// Remote holds what the addresses have given that a kustomization of BuildFS may list.
	Remote map[string]Fetched
	// Incomplete is that of an earlier Result.
	Incomplete []string
}

// Result is what was read. If there are errors, the objects are only those that could be read.
type Result struct {
	Objects  []Object
	Problems Problems
	// Files holds the resolved name of each file that was read.
	Files []string
	// Roots holds those that a load took up, rather than a kustomization.
	Roots []string
	// Remote lists the resources that were left out.
	Remote []Remote
	// Incomplete is set if a patch may have failed for want of those. A build that is given it passes over such patches.
	Incomplete []string
	// Contents is for Record.Judge.
	Contents Contents
}

// noteEncrypted marks the inputs of a kustomization that Flux decrypts before the build.
func (b *build) noteEncrypted(k *types.Kustomization, dir string) {
	note := func(path, formatName string) {
		if resolved, _, err := b.tree.resolve(filepath.Join(dir, path)); err == nil && path != "" {
			b.formats[resolved] = formatName
		}
	}
	for _, generator := range k.SecretGenerator {
		for _, entry := range generator.FileSources {
			key, path, hasKey := strings.Cut(entry, "=")
			if !hasKey {
				path = key
			}
			note(path, key)
		}
		for _, path := range append([]string{generator.EnvSource}, generator.EnvSources...) {
			switch filepath.Ext(path) {
			case ".yaml", ".yml", ".json", ".ini":
				note(path, path)
			default:
				note(path, ".env")
			}
		}
	}
	for _, patch := range k.Patches {
		note(patch.Path, patch.Path)
	}
}

func (l *loader) decrypt(name, formatName string, data []byte) ([]byte, bool) {
	if l.options.Decrypt == nil {
		return data, true
	}
	plain, err := l.options.Decrypt(Position{File: name}, formatName, data)
	if err != nil {
		l.unreadable(name, err)
	}
	return plain, err == nil
}
