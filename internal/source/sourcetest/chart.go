// Package sourcetest runs real chart repositories, OCI registries and Git
// servers on loopback, for tests. Each stops when its test ends.
package sourcetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"testing"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

// Pack packs a chart from file names and their text. The files must include Chart.yaml.
func Pack(t testing.TB, files map[string]string) []byte {
	t.Helper()
	return tarball(t, "chart/", files)
}

// Chart is Pack with a minimal Chart.yaml, unless files has one.
func Chart(t testing.TB, name, version string, files map[string]string) []byte {
	t.Helper()
	all := map[string]string{"Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %q\n", name, version)}
	maps.Copy(all, files)
	return tarball(t, name+"/", all)
}

// Tarball packs files at the top of a .tgz, as an OCI artifact has them.
func Tarball(t testing.TB, files map[string]string) []byte {
	t.Helper()
	return tarball(t, "", files)
}

func tarball(t testing.TB, prefix string, files map[string]string) []byte {
	t.Helper()
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		check(t, w.WriteHeader(&tar.Header{Name: prefix + name, Mode: 0o644, Size: int64(len(files[name]))}))
		_, err := w.Write([]byte(files[name]))
		check(t, err)
	}
	check(t, w.Close())
	check(t, zipped.Close())
	return out.Bytes()
}

func metadataOf(t testing.TB, archive []byte) *chart.Metadata {
	t.Helper()
	c, err := loader.LoadArchive(bytes.NewReader(archive))
	check(t, err)
	return c.Metadata
}

func hexDigest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
