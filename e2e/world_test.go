//go:build linux && e2e

// Package e2e runs the built program, and an image of it, on real nodes. Run it with `make e2e`.
package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/image"
	"github.com/keelson-dev/keelson/internal/realnode"
)

const (
	program       = "../bin/keelson"
	operatorImage = "example.test/keelson:e2e"
)

// world is a cluster whose nodes have Keelson's image.
type world struct {
	*realnode.Cluster
	t     *testing.T
	began time.Time
	// program is the keelson that start runs.
	program string

	mu sync.Mutex
	// calls are the paths that pods have asked of the test's own server, which proves that they ran, and in what order.
	calls []string
	// held, while open, keeps those calls from being answered.
	held chan struct{}
}

func newWorld(t *testing.T, cluster *realnode.Cluster) *world {
	w := newWorldWithoutImage(t, cluster)
	built, err := image.Keelson(program, "e2e")
	w.must(err)
	cluster.Import(operatorImage, built)
	return w
}

func newWorldWithoutImage(t *testing.T, cluster *realnode.Cluster) *world {
	w := &world{Cluster: cluster, t: t, began: time.Now(), program: program}
	w.must(os.Setenv("KEELSON_CACHE_DIR", t.TempDir()))

	listener, err := net.Listen("tcp", realnode.IP+":8080")
	w.must(err)
	t.Cleanup(func() { listener.Close() })
	go http.Serve(listener, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { //nolint:errcheck // It ends with the listener.
		w.mu.Lock()
		w.calls = append(w.calls, strings.TrimPrefix(r.URL.Path, "/"))
		held := w.held
		w.mu.Unlock()
		if held != nil {
			<-held
		}
	}))
	return w
}

// holdCalls keeps the pods that call the test's server waiting, until release.
func (w *world) holdCalls() (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	held := make(chan struct{})
	w.held = held
	return func() { close(held) }
}

func (w *world) called() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.calls, " ")
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) expect(what, got, want string) {
	w.t.Helper()
	if got != want {
		w.t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func (w *world) expectCalls(want string) {
	w.t.Helper()
	w.expect("what pods have done", w.called(), want)
}

func contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is not in:\n%s", part, text)
		}
	}
	return nil
}

// command is a running keelson.
type command struct {
	*exec.Cmd
	w   *world
	log string
}

func (w *world) start(args ...string) *command {
	w.t.Helper()
	c := &command{Cmd: exec.CommandContext(w.t.Context(), w.program, args...), w: w, log: filepath.Join(w.t.TempDir(), "output")}
	log, err := os.Create(c.log)
	w.must(err)
	defer log.Close()
	c.Stdout, c.Stderr = log, log
	w.must(c.Start())
	return c
}

func (c *command) output() string {
	text, err := os.ReadFile(c.log)
	c.w.must(err)
	return string(text)
}

// end waits for the command, which must exit with code and have said the given things.
func (c *command) end(code int, says ...string) string {
	c.w.t.Helper()
	_ = c.Wait() // The exit code tells.
	c.w.t.Logf("at %s: %s\n%s", time.Since(c.w.began).Round(time.Second), c, c.output())
	c.w.expect("the exit code", fmt.Sprint(c.ProcessState.ExitCode()), fmt.Sprint(code))
	c.w.must(contains(c.output(), says...))
	return c.output()
}

// pod returns the one pod that has a label.
func (w *world) pod(label string) *corev1.Pod {
	w.t.Helper()
	pods, err := w.Client.CoreV1().Pods("").List(w.t.Context(), metav1.ListOptions{LabelSelector: label})
	w.must(err)
	w.expect("the number of pods with "+label, fmt.Sprint(len(pods.Items)), "1")
	return &pods.Items[0]
}

func (w *world) get(url string) string {
	w.t.Helper()
	response, err := (&http.Client{Timeout: time.Minute}).Get(url)
	w.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	w.must(err)
	return strings.TrimSpace(string(body))
}

// stored returns the JSON at a path of the API server.
func (w *world) stored(path string) string {
	w.t.Helper()
	body, err := w.Client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(w.t.Context())
	w.must(err)
	return string(body)
}
