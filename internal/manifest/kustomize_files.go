package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// errReported stops kustomize at a file whose problems are already on record.
var errReported = errors.New("refused by Keelson")

// CleanedAbs splits a resolved path into folder and file name, for kustomize.
func (b *build) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	resolved, info, err := b.tree.resolve(path)
	if err != nil {
		return "", "", err
	}
	if info.IsDir() {
		return filesys.ConfirmedDir(resolved), "", nil
	}
	return filesys.ConfirmedDir(filepath.Dir(resolved)), filepath.Base(resolved), nil
}

// ReadFile gives kustomize a file once it has been checked, in a spelling that kustomize can read.
func (b *build) ReadFile(path string) ([]byte, error) {
	resolved, info, err := b.tree.resolve(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fs.ErrInvalid
	}
	file, use := b.place(resolved), b.roles[resolved]
	before := len(b.problems)
	data, ok := b.readFile(file)
	if formatName := b.formats[resolved]; ok && formatName != "" {
		data, ok = b.decrypt(file.name, formatName, data)
	}
	switch {
	case !ok:
	case IsKustomizationFile(filepath.Base(path)):
		checked := b.kustomizationFile(file, filepath.Dir(path), data)
		if use&asData == 0 {
			data = checked
		} else if b.overlay != nil {
			// It would reach kustomize as it is written, with the addresses that were not checked.
			b.problems.Errorf(Position{File: file.name}, "a kustomization file cannot be the data of a generator; use a copy under another name")
		}
	case use&asResource != 0:
		data = b.resourceFile(file, data)
	default:
		b.contents.noteInput(file.name, data, use)
		if use != asData {
			data = b.configFile(file, data)
		}
	}
	switch {
	case b.halted:
	case !b.problems[before:].HasErrors():
		return data, nil
	case ok && use == asResource && !IsKustomizationFile(filepath.Base(path)):
		// The build is lost, but going on without this file finds the problems of the others.
		return nil, nil
	}
	return nil, errReported
}

func (b *build) resourceFile(file place, data []byte) []byte {
	before := len(b.problems)
	b.yaml12 = true
	objects := b.parse(file.name, data)
	b.yaml12 = false
	b.sources[file.resolved] = objects
	b.count(len(objects))
	found := slices.Clone(b.problems[before:])
	b.problems = b.problems[:before]
	for _, problem := range found {
		switch problem.Severity {
		case Error:
			b.problems = append(b.problems, problem)
		case Note:
			if b.generated {
				b.problems.Errorf(problem.Position, "this is not a Kubernetes object; move it out of the folder, or list it in .sourceignore")
			} else {
				b.problems.Errorf(problem.Position, "a kustomization lists this as a resource, but it is not a Kubernetes object")
			}
		case Warning:
			// These tell how kubectl reads a merge, and here kustomize does the reading.
		}
	}
	return b.respell(file, data, true)
}

func (b *build) count(objects int) {
	if b.objectsIn += objects; b.objectsIn > maxBuildObjects {
		b.halt(Position{File: b.root.name}, errBuildObjects)
	}
}

// configFile checks a patch or another file that configures the build.
func (b *build) configFile(file place, data []byte) []byte {
	b.yaml12 = true
	defer func() { b.yaml12 = false }()
	if text, ok := b.decodeText(file.name, data); ok {
		for doc := range b.documents(file.name, text) {
			if cause := Damage(doc.source); cause != "" {
				b.problems.Errorf(doc.position(), "%s", cause)
			}
			b.problems = append(b.problems, slices.DeleteFunc(doc.flaws, func(p Problem) bool { return p.Severity != Error })...)
		}
	}
	return b.respell(file, data, false)
}

// respell returns a file as plain YAML documents. Their text is kept, so kustomize's own reading of values holds.
func (b *build) respell(file place, data []byte, splitArrays bool) []byte {
	text, ok := b.decodeText(file.name, data)
	if !ok || b.roles[file.resolved]&asData != 0 {
		return data
	}
	var parts [][]byte
	for s := range sections(text) {
		roots, failure := parseJSON(s.text)
		if failure != nil {
			parts = append(parts, bytes.TrimPrefix(s.text, []byte("---")))
			continue
		}
		for _, root := range roots {
			value, _ := new(converter).convert(root)
			values, isArray := value.([]any)
			if !isArray || !splitArrays {
				values = []any{value}
			}
			for _, value := range values {
				parts = append(parts, b.encode(file, value))
			}
		}
	}
	return bytes.Join(parts, []byte("---\n"))
}

func (b *build) encode(file place, value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		b.unreadable(file.name, err)
	}
	return append(data, '\n')
}

// kustomizationFile checks a kustomization and returns exactly what was checked. The root also asks for origins.
func (b *build) kustomizationFile(file place, dir string, data []byte) []byte {
	before := len(b.problems)
	docs := b.checkedConfig(file.name, dir, data)
	if len(docs) == 0 {
		return nil
	}
	if len(docs) > 1 {
		b.problems.Errorf(docs[1].position(), "a kustomization file holds one document, and kustomize would ignore this one")
	}
	var kustomization types.Kustomization
	data = b.encode(file, docs[0].value)
	if err := kustomization.Unmarshal(data); err != nil {
		b.invalidKustomization(docs[0].located, err)
		return nil
	}
	if !b.problems[before:].HasErrors() {
		b.reportDeprecations(&kustomization, docs[0].located)
	}
	defer b.muteDeprecations(&kustomization) // An overlay may add to them.
	b.count(len(kustomization.ConfigMapGenerator) + len(kustomization.SecretGenerator))
	b.ownSchema = b.ownSchema || len(kustomization.OpenAPI) > 0
	b.noteEncrypted(&kustomization, dir)
	switch {
	case dir == b.root.resolved:
		if b.isComponent = kustomization.Kind == types.ComponentKind; b.isComponent {
			return nil
		}
		if b.named && !b.generated && listsNothing(&kustomization) {
			b.contents.listsNothing = true
		}
		if b.overlay != nil {
			b.applyOverlay(&kustomization, Position{File: file.name})
		}
		if b.wantsOrigins = slices.Contains(kustomization.BuildMetadata, types.OriginAnnotations); !b.wantsOrigins {
			kustomization.BuildMetadata = append(kustomization.BuildMetadata, types.OriginAnnotations)
		}
	case b.overlay == nil:
		return data
	case len(b.options.Incomplete) == 0 && !slices.ContainsFunc(slices.Concat(kustomization.Resources, kustomization.Bases, kustomization.Components), isRemote): //nolint:staticcheck // Files still have bases.
		return data
	default:
		// Without its addresses the file may be empty, which kustomize refuses. The root has set this already.
		kustomization.BuildMetadata = append(kustomization.BuildMetadata, types.OriginAnnotations)
	}
	if b.overlay != nil {
		kustomization.Resources = b.localize(kustomization.Resources, docs[0].field("resources"), dir)
		kustomization.Bases = b.localize(kustomization.Bases, docs[0].field("bases"), dir) //nolint:staticcheck // As above.
		kustomization.Components = b.localize(kustomization.Components, docs[0].field("components"), dir)
	}
	if len(b.options.Incomplete) > 0 && !b.problems[before:].HasErrors() {
		b.relaxPatches(&kustomization, dir)
	}
	return b.encode(file, kustomization)
}

func listsNothing(k *types.Kustomization) bool {
	listed := slices.Concat(k.Resources, k.Bases, k.Components, k.Generators) //nolint:staticcheck // Files still have bases.
	return len(listed)+len(k.ConfigMapGenerator)+len(k.SecretGenerator) == 0
}

var (
	unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)
	wrongType    = regexp.MustCompile(`into Go struct field \w*\.((\w+)\S*) of type`)
)

func (b *build) invalidKustomization(v located, err error) {
	if match := unknownField.FindStringSubmatch(err.Error()); match != nil {
		b.problems.Errorf(v.field(match[1]).position(), "a kustomization has no field %q", match[1])
	} else if match := wrongType.FindStringSubmatch(err.Error()); match != nil {
		b.problems.Errorf(v.field(match[2]).position(), "%s has the wrong type", match[1])
	} else {
		b.problems.Errorf(v.position(), "this is not a kustomization")
	}
}

// readOnlyFiles completes filesys.FileSystem with the methods that a build without plugins never calls.
type readOnlyFiles struct{}

func (readOnlyFiles) Create(string) (filesys.File, error)  { return nil, errors.ErrUnsupported }
func (readOnlyFiles) Open(string) (filesys.File, error)    { return nil, errors.ErrUnsupported }
func (readOnlyFiles) ReadDir(string) ([]string, error)     { return nil, errors.ErrUnsupported }
func (readOnlyFiles) Glob(string) ([]string, error)        { return nil, errors.ErrUnsupported }
func (readOnlyFiles) Mkdir(string) error                   { return errors.ErrUnsupported }
func (readOnlyFiles) MkdirAll(string) error                { return errors.ErrUnsupported }
func (readOnlyFiles) RemoveAll(string) error               { return errors.ErrUnsupported }
func (readOnlyFiles) WriteFile(string, []byte) error       { return errors.ErrUnsupported }
func (readOnlyFiles) Walk(string, filepath.WalkFunc) error { return errors.ErrUnsupported }
func (readOnlyFiles) IsDir(string) bool                    { return false }
func (readOnlyFiles) Exists(string) bool                   { return false }
