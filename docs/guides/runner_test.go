package guides

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// A guide is one page, and the machine and cluster on which it is followed. The Env's commands, such as Operator, have
// the same hosts and home as the page's. Its Dir is where the shell starts, and its Namespace is "default".
type guide struct {
	*keelsontest.Env

	t             *testing.T
	page          string
	blocks        []*block
	proxy         *proxy
	shell         *shell
	before, after map[*block][]func()
	followed      bool
}

// newGuide makes the test parallel, and starts a cluster for it.
func newGuide(t *testing.T, name string) *guide {
	t.Helper()
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does SSL_CERT_FILE make programs trust the proxy")
	}
	e := keelsontest.On(t, sandboxtest.New(t))
	needPrograms(t, "bash", "setsid")
	g := &guide{Env: e, t: t, page: name + ".md", proxy: startProxy(t), before: map[*block][]func(){}, after: map[*block][]func(){}}
	var err error
	if g.blocks, err = parsePage(string(must.Get(os.ReadFile(g.page)))); err != nil {
		t.Fatalf("%s:%v", g.page, err)
	}

	home, bin := t.TempDir(), t.TempDir()
	e.Namespace, e.Dir = "default", filepath.Join(home, "work")
	must.Succeed(t, os.Mkdir(e.Dir, 0o755))
	must.Succeed(t, os.Symlink(must.Get(os.Executable()), filepath.Join(bin, "keelson")))
	if e.Cluster != nil {
		must.Succeed(t, os.Symlink(e.Cluster.Kubectl, filepath.Join(bin, "kubectl")))
	}
	// A rehearsal finds the sandbox's programs where the test's own cluster has cached them.
	must.Succeed(t, os.Mkdir(filepath.Join(home, ".cache"), 0o755))
	must.Succeed(t, os.Symlink(filepath.Join(must.Get(os.UserCacheDir()), "keelson"), filepath.Join(home, ".cache", "keelson")))
	const gitConfig = "[user]\nname = test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
	must.Succeed(t, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte(gitConfig), 0o600))
	e.Vars = append(e.Vars, "HOME="+home, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0")
	e.Vars = append(e.Vars, g.proxy.env...)
	g.shell = startShell(t, e.Dir, e.Vars)
	t.Cleanup(func() {
		if !g.followed && !t.Failed() && !t.Skipped() {
			t.Errorf("the test of %s does not call Follow", g.page)
		}
	})
	return g
}

func needPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not on PATH; see docs/internals/contributing.md", name)
		}
	}
}

// Need skips the test unless the programs are on PATH.
func (g *guide) Need(programs ...string) {
	g.t.Helper()
	needPrograms(g.t, programs...)
}

// Serve makes http://HOST and https://HOST, on any port, reach a plain HTTP server at an address such as 127.0.0.1:4711.
func (g *guide) Serve(host, address string) {
	g.Handle(host, &httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: address})
		r.SetXForwarded()
		r.Out.Host = r.In.Host
	}})
}

// Handle is Serve for a handler. After a nil one, a request for the host fails the test.
func (g *guide) Handle(host string, handler http.Handler) { g.proxy.hosts.Store(host, handler) }

// Copy copies a folder of this repository, such as examples/addons, to a path under Dir.
func (g *guide) Copy(folder, to string) {
	g.t.Helper()
	must.Succeed(g.t, os.CopyFS(filepath.Join(g.Dir, to), os.DirFS(filepath.Join("..", "..", folder))))
}

// Sh runs a script of the test's own in the page's shell, and returns its output. It must succeed.
func (g *guide) Sh(script string) string {
	g.t.Helper()
	code, output := g.shell.run(script, false)
	if code != 0 {
		g.t.Fatalf("exit %d from:\n%s\n%s", code, script, output())
	}
	return output()
}

// Before has Follow call a function before the first block that contains the text.
func (g *guide) Before(text string, do func()) {
	g.t.Helper()
	b := g.blockWith(text)
	g.before[b] = append(g.before[b], do)
}

// After has Follow call a function after the first block that contains the text.
func (g *guide) After(text string, do func()) {
	g.t.Helper()
	b := g.blockWith(text)
	g.after[b] = append(g.after[b], do)
}

// Instead has a function stand in for a skipped block, as in g.Instead("keelson install", func() { g.Operator() }).
func (g *guide) Instead(text string, do func()) {
	g.t.Helper()
	if b := g.blockWith(text); b.action != skip {
		g.t.Fatalf("%s:%d: only a skipped block can have a stand-in", g.page, b.line)
	}
	g.After(text, do)
}

func (g *guide) blockWith(text string) *block {
	g.t.Helper()
	for _, b := range g.blocks {
		if strings.Contains(b.text, text) {
			return b
		}
	}
	g.t.Fatalf("%s has no block with %q", g.page, text)
	return nil
}

// Follow goes through the page. A wrong output fails the test, and any other fault also ends it.
func (g *guide) Follow() {
	g.t.Helper()
	g.followed = true
	for _, b := range g.blocks {
		for _, do := range g.before[b] {
			do()
		}
		if err := g.follow(b); err != nil {
			g.t.Fatalf("%s:%d: %v", g.page, b.line, err)
		}
		for _, do := range g.after[b] {
			do()
		}
	}
}

func (g *guide) follow(b *block) error {
	path := filepath.Join(g.shell.dir, b.path)
	switch b.action {
	case skip:
		return nil
	case writeFile:
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(b.text), 0o644))
	case editFile, showFile:
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if b.action == showFile {
			g.compare(b, b.text, string(data))
			return nil
		}
		edited, err := applyDiff(string(data), b.text)
		if err != nil {
			return err
		}
		return os.WriteFile(path, []byte(edited), 0o644)
	case runInBackground:
		_, output := g.shell.run(b.text, true)
		g.t.Cleanup(func() { g.t.Logf("%s:%d, in the background:\n%s\n%s", g.page, b.line, b.text, output()) })
		g.await(b, func() (string, error) { return output(), nil })
		return nil
	case runEventually:
		g.await(b, func() (string, error) { return g.run(b) })
		return nil
	default:
		output, err := g.run(b)
		g.t.Logf("%s:%d:\n%s\n%s", g.page, b.line, b.text, output)
		if err == nil {
			g.compare(b, b.output, output)
		}
		return err
	}
}

func (g *guide) compare(b *block, shown, actual string) {
	if err := matchOutput(shown, actual); err != nil {
		g.t.Errorf("%s:%d: %v, in:\n%s", g.page, b.line, err, actual)
	}
}

// await repeats an attempt until it gives the output that the page shows.
func (g *guide) await(b *block, attempt func() (string, error)) {
	sandboxtest.Eventually(g.t, func() error {
		output, err := attempt()
		if err = errors.Join(err, matchOutput(b.output, output)); err != nil {
			return fmt.Errorf("%s:%d: %w\n%s", g.page, b.line, err, output)
		}
		g.t.Logf("%s:%d:\n%s\n%s", g.page, b.line, b.text, output)
		return nil
	})
}

// run runs an sh block. The last command of one that is to fail runs apart, so that no earlier failure passes for it.
func (g *guide) run(b *block) (string, error) {
	last := len(b.text)
	if b.exit != 0 {
		last = strings.LastIndex(strings.ReplaceAll(strings.TrimRight(b.text, "\n"), "\\\n", "  "), "\n") + 1
	}
	code, first := g.shell.run(b.text[:last], false)
	if code != 0 {
		return first(), fmt.Errorf("a command exited with %d", code)
	}
	code, second := g.shell.run(b.text[last:], false)
	if code != b.exit {
		return first() + second(), fmt.Errorf("the last command exited with %d, and the page says %d", code, b.exit)
	}
	return first() + second(), nil
}
