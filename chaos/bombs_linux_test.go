//go:build !race

package chaos

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// memoryCap is in KiB. Each bomb would take several times as much.
const memoryCap = 512 << 10

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 10; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	return text
}

// chartWith returns a HelmChart whose archive has one more entry. A large one is filled with zeros.
func chartWith(header tar.Header, content string) string {
	var packed bytes.Buffer
	compress := func(data []byte) []byte {
		var member bytes.Buffer
		writer := gzip.NewWriter(&member)
		_, _ = io.Copy(writer, bytes.NewReader(data))
		writer.Close()
		return member.Bytes()
	}
	const metadata = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
	var stream bytes.Buffer
	archive := tar.NewWriter(&stream)
	_ = archive.WriteHeader(&tar.Header{Name: "app/Chart.yaml", Size: int64(len(metadata))})
	_, _ = archive.Write([]byte(metadata))
	header.Size += int64(len(content))
	_ = archive.WriteHeader(&header)
	_, _ = archive.Write([]byte(content))
	archive.Close()
	packed.Write(compress(stream.Bytes()))
	// Members of a gzip stream follow each other, so one block of zeros serves many times.
	packed.Write(bytes.Repeat(compress(make([]byte, 1<<20)), int(header.Size>>20)))
	return "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: app}\nspec: {chartContent: " + base64.StdEncoding.EncodeToString(packed.Bytes()) + "}"
}

func TestBombsAreRefusedUnderAMemoryCap(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	self, _ := os.Executable()
	sound := chartWith(tar.Header{Name: "app/values.yaml"}, "a: 1")
	for name, c := range map[string]struct{ manifest, says string }{
		"nothing wrong":         {sound, ""},
		"aliases in a manifest": {"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: bomb}\n" + aliasBomb(), "alias"},
		"aliases in values":     {strings.Replace(sound, "spec: {", fmt.Sprintf("spec: {valuesContent: %q, ", aliasBomb()), 1), "alias"},
		"aliases in a chart":    {chartWith(tar.Header{Name: "app/values.yaml"}, aliasBomb()), "alias"},
		"aliases in a template": {chartWith(tar.Header{Name: "app/templates/a.yaml"}, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: bomb}\n"+aliasBomb()), "alias"},
		"nesting":               {"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: bomb}\ndata: " + strings.Repeat("[", 1<<20), "bomb.yaml"},
		"two GiB of zeros":      {chartWith(tar.Header{Name: "app/files/zeros", Size: 2 << 30}, ""), "MiB"},
		"a path out":            {chartWith(tar.Header{Name: "app/../../escaped"}, "x"), "escaped"},
		"a link out":            {chartWith(tar.Header{Name: "app/files/link", Typeflag: tar.TypeSymlink, Linkname: "/etc/hostname"}, ""), "link"},
	} {
		e := keelsontest.Offline(t)
		e.Write("bomb.yaml", c.manifest)
		cmd := exec.Command("sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$0" render -f bomb.yaml`, memoryCap), self)
		cmd.Dir, cmd.Env = e.Dir, append(os.Environ(), e.Vars...)
		output, _ := cmd.CombinedOutput()
		if code := cmd.ProcessState.ExitCode(); code != min(len(c.says), 1) || !strings.Contains(string(output), c.says) {
			t.Errorf("%s: exit %d, without %q: %.500s", name, code, c.says, output)
		}
	}
}
