package sourcetest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Programs runs real programs in a folder of their own, which is also their home. They see none of the
// user's settings. Their proxy is a server that fails the test, so a request beyond loopback goes nowhere.
type Programs struct {
	Dir string
	// Env is the whole environment.
	Env []string

	t testing.TB
}

// NewPrograms skips the test unless all the named programs are on PATH.
func NewPrograms(t testing.TB, names ...string) *Programs {
	t.Helper()
	if testing.Short() {
		t.Skip("runs other programs")
	}
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not on PATH; see docs/internals/contributing.md", name)
		}
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("one of %v tried to reach %s", names, r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	dir := t.TempDir()
	return &Programs{Dir: dir, t: t, Env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL, "http_proxy=" + proxy.URL,
		"no_proxy=127.0.0.1", "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "SOPS_DISABLE_VERSION_CHECK=1", "COSIGN_PASSWORD=",
	}}
}

// Try returns a program's standard output. Its error has the standard error.
func (p *Programs) Try(name string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(p.t.Context(), name, args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = p.Dir, p.Env, &stderr
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("%s %q: %w\n%s", name, args, err, &stderr)
	}
	return out, nil
}

// Run is Try for a program that must succeed.
func (p *Programs) Run(name string, args ...string) []byte {
	p.t.Helper()
	out, err := p.Try(name, args...)
	check(p.t, err)
	return out
}

// Write writes files by their paths in the folder.
func (p *Programs) Write(files map[string]string) {
	p.t.Helper()
	for name, text := range files {
		path := filepath.Join(p.Dir, name)
		check(p.t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(p.t, os.WriteFile(path, []byte(text), 0o600))
	}
}

// Read reads a file of the folder.
func (p *Programs) Read(name string) []byte {
	p.t.Helper()
	data, err := os.ReadFile(filepath.Join(p.Dir, name))
	check(p.t, err)
	return data
}

// serve starts a server for the rest of the test, and returns once it listens at all the addresses.
func (p *Programs) serve(cmd *exec.Cmd, addresses ...string) {
	p.t.Helper()
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &log, &log, time.Second
	check(p.t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // It is killed.
		close(ended)
	}()
	p.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if <-ended; p.t.Failed() {
			p.t.Logf("the end of the log of %s:\n%s", filepath.Base(cmd.Path), log.Bytes()[max(0, log.Len()-4<<10):])
		}
	})
	for len(addresses) > 0 {
		if conn, err := new(net.Dialer).DialContext(p.t.Context(), "tcp", addresses[0]); err == nil {
			_ = conn.Close()
			addresses = addresses[1:]
			continue
		}
		select {
		case <-ended:
			p.t.Fatalf("%s has ended", cmd.Path)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// freeAddresses returns different addresses on loopback, for a server that cannot report a port of its own choice.
// They are below the range that the system hands out, so that no other test gets one before the server has it.
func freeAddresses(t testing.TB, count int) (addresses []string) {
	t.Helper()
	const first, ports = 10_000, 10_000
	for _, offset := range rand.Perm(ports) {
		if listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", first+offset)); err == nil {
			_ = listener.Close()
			if addresses = append(addresses, listener.Addr().String()); len(addresses) == count {
				return addresses
			}
		}
	}
	t.Fatal("no port is free")
	return nil
}
