//go:build linux

package realnode

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// RegistryHost is where StartRegistry serves. Containerd and go-containerregistry use plain HTTP for a loopback
// address by themselves; helm and oras need --plain-http.
const RegistryHost = "127.0.0.1:" + registryPort

const (
	registryPort    = "5000"
	registryProgram = "docker-registry"
)

// Registry is a running docker-registry, with no login.
type Registry struct{ cluster *Cluster }

// StartRegistry starts an empty registry in the test's network namespace. The node of Run pulls from it at
// RegistryHost, and pods reach it on that port of IP. It needs docker-registry on PATH, and may be called once.
func (c *Cluster) StartRegistry() *Registry {
	c.t.Helper()
	const config = stateDir + "/registry.yaml"
	c.must(writeFile(config, fmt.Appendf(nil, `
version: 0.1
log: {level: error}
storage: {filesystem: {rootdirectory: %s/registry}}
http: {addr: ":%s", secret: test}
`, stateDir, registryPort)))
	c.launch(registryProgram, "serve", config)
	c.Await("the registry", func() error {
		connection, err := net.Dial("tcp", RegistryHost)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	return &Registry{cluster: c}
}

// Push stores an image under a name such as team/web:1, and returns its full name.
func (r *Registry) Push(tag string, built v1.Image) string {
	c := r.cluster
	c.t.Helper()
	reference, err := name.NewTag(RegistryHost + "/" + tag)
	c.must(err)
	c.must(remote.Write(reference, built, remote.WithContext(c.t.Context())))
	return reference.String()
}

// Pulled lists, in order of name, the repositories from which containerd has downloaded a blob.
func (r *Registry) Pulled() []string {
	c := r.cluster
	c.t.Helper()
	log, err := os.ReadFile(c.logOf(registryProgram))
	c.must(err)
	var repositories []string
	for line := range strings.Lines(string(log)) {
		_, path, _ := strings.Cut(line, `"GET /v2/`)
		repository, _, isBlob := strings.Cut(path, "/blobs/")
		if isBlob && strings.Contains(line, `" 200 `) && strings.Contains(line, `"containerd/`) {
			repositories = append(repositories, repository)
		}
	}
	slices.Sort(repositories)
	return slices.Compact(repositories)
}
