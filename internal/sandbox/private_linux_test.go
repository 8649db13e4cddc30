package sandbox_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// processesIn returns the /proc folders of the processes that work in dir.
func processesIn(dir string) (found []string) {
	for _, process := range must.Get(filepath.Glob("/proc/[0-9]*")) {
		if cwd, _ := os.Readlink(filepath.Join(process, "cwd")); cwd == dir {
			found = append(found, process)
		}
	}
	return found
}

// listeningPorts returns the TCP ports on which a process listens.
func listeningPorts(process string) (ports []uint64) {
	sockets := map[string]bool{}
	for _, descriptor := range must.Get(filepath.Glob(filepath.Join(process, "fd", "*"))) {
		target, _ := os.Readlink(descriptor) // It may have been closed.
		sockets[target] = true
	}
	for _, table := range must.Get(filepath.Glob(filepath.Join(process, "net", "tcp*"))) {
		for line := range strings.Lines(string(must.Get(os.ReadFile(table)))) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			if fields := strings.Fields(line); fields[state] == listening && sockets["socket:["+fields[inode]+"]"] {
				_, port, _ := strings.Cut(fields[local], ":")
				ports = append(ports, must.Get(strconv.ParseUint(port, 16, 16)))
			}
		}
	}
	return ports
}

// Another user of the machine can connect to any loopback port and read any command line.
func TestNothingIsOpenToOtherUsers(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	dir := must.Get(filepath.EvalSymlinks(filepath.Dir(cluster.Kubeconfig)))
	if mode := must.Get(os.Stat(dir)).Mode().Perm(); mode != 0o700 {
		t.Errorf("the sandbox's folder has mode %o, want 700", mode)
	}
	stranger := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	listeners := map[string]int{}
	for _, process := range processesIn(dir) {
		name := filepath.Base(must.Get(os.Readlink(filepath.Join(process, "exe"))))
		if strings.Contains(string(must.Get(os.ReadFile(filepath.Join(process, "cmdline")))), cluster.Config.BearerToken) {
			t.Errorf("the command line of %s has the token", name)
		}
		for _, port := range listeningPorts(process) {
			listeners[name]++
			for _, scheme := range []string{"http", "https"} {
				url := fmt.Sprintf("%s://127.0.0.1:%d/version", scheme, port)
				response, err := stranger.Do(must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)))
				if err != nil {
					continue
				}
				response.Body.Close()
				// A TLS server answers plain HTTP with status 400.
				if status := response.StatusCode; status != http.StatusUnauthorized && status != http.StatusBadRequest {
					t.Errorf("%s answers %s with status %d", name, url, status)
				}
			}
		}
	}
	if err := equal(listeners, map[string]int{"etcd": 2, "kube-apiserver": 1}); err != nil {
		t.Errorf("listening ports %v", err)
	}
}
