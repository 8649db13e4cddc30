// Package guides follows each guide as a reader would, so that no page shows a command or an output that is not real.
//
// A page NAME.md has a test, which sets up what the page assumes:
//
//	func TestFromHelm(t *testing.T) {
//		g := newGuide(t, "from-helm") // A cluster of its own, and an empty folder.
//		g.Need("helm")
//		charts := sourcetest.NewRepository(t, sourcetest.Options{})
//		g.Serve("charts.example.com", charts.Host)
//		g.Sh("helm install ...")
//		g.Follow()
//		g.Object("apps/v1", "Deployment", "web/portal").Expect("{.spec.replicas}", "2")
//	}
//
// Follow takes the page's fenced blocks in order. Each must be one of these:
//
//   - An sh block runs in the guide's one bash, which keeps its variables and its directory. It has keelson and kubectl on
//     its PATH, an empty home, and no terminal. Every command must succeed. Give each its own line: && would hide a failure.
//   - A text block is output of the last sh block, from stdout or stderr. Each of its lines must equal a line of the real
//     output, in the same order; real lines may be left out. "..." stands for any text. The amount of white space,
//     durations, timestamps and hexadecimal digests are not compared.
//   - A block of any other language whose first line is a comment with a path, such as "# addons/web.yaml", is written to
//     that file, relative to the shell's directory.
//   - A diff block with such a first line edits that file, in which its context and "-" lines must occur exactly once.
//
// A comment on the line before a block changes that:
//
//	<!-- test: fails -->          The block's last command must exit with 1. "fails 2" names another code.
//	<!-- test: eventually -->     The block is repeated until it succeeds and its output matches, for up to a minute.
//	<!-- test: background -->     The block goes on running, as `keelson run` does in another terminal. Its output is awaited.
//	<!-- test: file PATH -->      The block is written to PATH. This is for JSON, which has no comments.
//	<!-- test: shows PATH -->     The block is an excerpt of that file, and is compared as output is.
//	<!-- test: skip REASON -->    The block cannot run here. Keep these rare, and stand in for them with Instead.
//
// The keelson commands of a skipped block are still parsed, and those in `code spans` must name real commands and flags.
//
// HTTP and HTTPS go to a proxy that knows only the hosts given to Serve and Handle; a request for another fails the test.
// `go test ./docs/guides -run TestFromHelm -v` prints each block with its real output.
package guides

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

func TestEveryGuideHasATest(t *testing.T) {
	var sources []byte
	for _, name := range must.Get(filepath.Glob("*_test.go")) {
		if name != "guides_test.go" {
			sources = append(sources, must.Get(os.ReadFile(name))...)
		}
	}
	for _, page := range must.Get(filepath.Glob("*.md")) {
		if call := `Guide(t, "` + strings.TrimSuffix(page, ".md") + `"`; !bytes.Contains(sources, []byte(call)) {
			t.Errorf("%s has no test: nothing calls new%s)", page, call)
		}
	}
}

// This needs no cluster, so it also runs under -short.
func TestEveryGuideIsWellFormed(t *testing.T) {
	for _, page := range must.Get(filepath.Glob("*.md")) {
		if _, err := parsePage(string(must.Get(os.ReadFile(page)))); err != nil {
			t.Errorf("%s:%v", page, err)
		}
	}
}
