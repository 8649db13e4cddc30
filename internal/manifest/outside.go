package manifest

import (
	"crypto/sha256"
	"fmt"
	"net/url"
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
	// Remote holds the content of the URLs that a kustomization of BuildFS may list as resources.
	Remote map[string][]byte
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
	// Contents is for Record.Judge.
	Contents Contents
}

// Remote is a resource that a kustomization names by its address.
type Remote struct {
	URL      string
	Position Position
	// Git is set for a folder of a repository, as against one file.
	Git bool
}

// String returns the address without any credentials in it.
func (r Remote) String() string {
	address, err := url.Parse(r.URL)
	if err != nil {
		return "a Git address"
	}
	address.User, address.RawQuery = nil, ""
	return address.String()
}

func isGitAddress(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil || (parsed.Scheme != "https" && parsed.Scheme != "http") {
		return true
	}
	switch filepath.Ext(parsed.Path) {
	case ".yaml", ".yml", ".json":
		return false
	}
	return parsed.Host == "github.com" || parsed.Query().Has("ref") || strings.Contains(parsed.Path, "//") || strings.Contains(parsed.Path, ".git")
}

// localize replaces each address among resources with a file of its content, or leaves it out.
func (b *build) localize(resources []string, written located, dir string) []string {
	var local []string
	lines := written.items()
	for i, resource := range resources {
		if !isRemote(resource) {
			local = append(local, resource)
			continue
		}
		remote := Remote{URL: resource, Position: written.position(), Git: isGitAddress(resource)}
		if i < len(lines) {
			remote.Position = lines[i].position()
		}
		data, fetched := b.options.Remote[resource]
		if !fetched {
			b.remote = append(b.remote, remote)
			continue
		}
		name := fmt.Sprintf(".remote-%.8x.yaml", sha256.Sum256([]byte(resource)))
		b.addFile(filepath.Join(dir, name), data)
		b.roles[filepath.Join(dir, name)] |= asResource
		b.addresses[filepath.Join(dir, name)] = remote.String()
		local = append(local, name)
	}
	return local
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
