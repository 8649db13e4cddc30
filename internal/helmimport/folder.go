package helmimport

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/sops"
)

const (
	chartFile  = "helmchart.yaml"
	valuesFile = "values.yaml"

	noValues = "# This release has only the chart's default values.\n"
)

// folder is where an import writes, with what it held before. Each release gets NAMESPACE/NAME, so no two names can clash.
type folder struct {
	dir     string
	charts  []*writtenChart
	secrets map[object.Ref]*unstructured.Unstructured
	// decrypting lets one key at a time ask for its passphrase.
	decrypting sync.Mutex
}

func openFolder(dir string) (*folder, error) {
	f := &folder{dir: dir, secrets: map[object.Ref]*unstructured.Unstructured{}}
	if _, err := os.ReadDir(dir); errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err != nil {
		return nil, err
	}
	loaded := manifest.Load([]string{dir}, nil, manifest.Options{Decrypt: withholdNameless})
	if err := loaded.Problems.Err(); err != nil {
		return nil, fmt.Errorf("cannot tell which releases %s has already; fix it, and import again:\n%w", dir, err)
	}
	for _, o := range loaded.Objects {
		switch ref := object.RefOf(o.Unstructured); ref.GroupKind() {
		case helmChartKind.GroupKind():
			f.charts = append(f.charts, &writtenChart{decodeHelmChart(o.Unstructured), o.Position.File})
		case object.Secret:
			f.secrets[ref] = o.Unstructured
		}
	}
	return f, nil
}

// withholdNameless passes over a file whose objects cannot even be named without a key.
func withholdNameless(_ manifest.Position, _ string, data []byte) ([]byte, error) {
	if sops.HidesKind(data) {
		return nil, nil
	}
	return data, nil
}

// chartOf returns the HelmChart that the folder has for a release, in whichever file, or nil.
func (f *folder) chartOf(id release.Identity) *writtenChart {
	if at := slices.IndexFunc(f.charts, func(chart *writtenChart) bool { return installs(chart.HelmChart, id) }); at >= 0 {
		return f.charts[at]
	}
	return nil
}

func (f *folder) hasSecret(namespace, name string) bool {
	return f.secrets[object.NewRef(object.Secret, namespace, name)] != nil
}

// decrypt opens an object in place with the user's own keys. It asks no key service.
func (f *folder) decrypt(u *unstructured.Unstructured) error {
	f.decrypting.Lock()
	defer f.decrypting.Unlock()
	return (&sops.Decrypter{Keys: sops.Keys{Ambient: true}}).Object(u)
}

func (f *folder) dirOf(namespace, name string) string { return filepath.Join(f.dir, namespace, name) }

// unreadWarning says why a load of the folder will not find a release's new files, or is "".
func (f *folder) unreadWarning(id release.Identity) string {
	for _, dir := range []string{f.dir, filepath.Join(f.dir, id.Namespace), f.dirOf(id.Namespace, id.Name)} {
		entries, _ := os.ReadDir(dir) // It has just been written to.
		for _, entry := range entries {
			switch {
			case manifest.IsKustomizationFile(entry.Name()):
				return "add its manifests to the resources of " + filepath.Join(dir, entry.Name())
			case entry.Name() == "Chart.yaml":
				return dir + " is a chart, in which Keelson reads no manifests; move the new files out of it"
			}
		}
	}
	return ""
}

// writeChart writes a HelmChart and its values, or neither if another file has the place of one.
func (f *folder) writeChart(chart *helmv1.HelmChart, values map[string]any) (written []string, err error) {
	o, err := object.FromTyped(chart)
	if err != nil {
		return nil, err
	}
	fields := o.ToUnstructured().Object
	delete(fields, "status")
	chartText, chartErr := manifest.EncodeValues(fields)
	valuesText, valuesErr := manifest.EncodeValues(values)
	if len(values) == 0 {
		valuesText = []byte(noValues)
	}
	dir := f.dirOf(chart.Namespace, chart.Name)
	// The values come first, so that an interrupted import leaves no HelmChart without them.
	files := []file{{filepath.Join(dir, valuesFile), valuesText, 0o644}, {filepath.Join(dir, chartFile), chartText, 0o644}}
	if err := errors.Join(chartErr, valuesErr, files[0].checkFree(), files[1].checkFree()); err != nil {
		return nil, err
	}
	for _, each := range files {
		created, err := each.create()
		if err != nil {
			return written, err
		} else if created {
			written = append(written, each.name)
		}
	}
	return written, nil
}

// file is one to write.
type file struct {
	name string
	data []byte
	mode fs.FileMode
}

// checkFree fails if the file exists with other content.
func (f file) checkFree() error {
	if _, err := os.Lstat(f.name); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if data, err := os.ReadFile(f.name); err == nil && bytes.Equal(data, f.data) {
		return nil
	}
	return fmt.Errorf("%s exists, and is not overwritten; move it away, and import again", f.name)
}

// create never overwrites. It reports false if the file is there already with this content.
func (f file) create() (bool, error) {
	if err := os.MkdirAll(filepath.Dir(f.name), 0o755); err != nil {
		return false, err
	}
	out, err := os.OpenFile(f.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode)
	if errors.Is(err, fs.ErrExist) {
		return false, f.checkFree()
	} else if err != nil {
		return false, err
	}
	_, err = out.Write(f.data)
	if err = errors.Join(err, out.Close()); err != nil {
		return false, errors.Join(err, os.Remove(f.name))
	}
	return true, nil
}
