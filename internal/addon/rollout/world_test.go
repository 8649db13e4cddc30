package rollout_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

func TestFleet(t *testing.T) {
	sandboxtest.SkipIfShort(t) // A skip must come from the test's own goroutine.
	clusters := make([]*sandboxtest.Cluster, 3)
	var started sync.WaitGroup
	for i := range clusters {
		started.Go(func() { clusters[i] = sandboxtest.New(t, sandboxtest.WithNodes(1)) })
	}
	started.Wait()
	if t.Failed() {
		return
	}
	// These take the clusters' leases, and so go one at a time.
	t.Run("waves", func(t *testing.T) { testWaves(newWorld(t, clusters)) })
	t.Run("secrets without an operator", func(t *testing.T) { testSecretsAlone(newWorld(t, clusters)) })

	installHub(t, clusters[0])
	for _, cluster := range clusters {
		keelsontest.On(t, cluster).Operator()
	}
	t.Run("under operators", func(t *testing.T) {
		for name, test := range map[string]func(*world){
			"approval and soak": testApprovalAndSoak, "lost": testLost, "secrets": testSecrets, "pull": testPull, "bad input": testBadInput,
			"the hub's disk": testHubReadsNoFile, "a local source": testLocalSource,
			"a canary returns": testCanaryReturns, "stale feedback": testStaleFeedback, "leaving a placement": testLeaving,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(newWorld(t, clusters))
			})
		}
	})
}

// world is one test's fleet: the contexts a, b and c, and hub, which is the same cluster as a. The
// Rollout is named after the test's namespace, which every cluster has.
type world struct {
	*keelsontest.Env
	a, b, c *member
	rollout keelsontest.Object
}

// A member is reached by Keelson through a line that the test can cut.
type member struct {
	*keelsontest.Env
	*line
	kubeconfig *clientcmdapi.Config
}

func newWorld(t *testing.T, clusters []*sandboxtest.Cluster) *world {
	w := &world{Env: keelsontest.On(t, clusters[0])}
	w.rollout = w.Object("keelson.dev/v1alpha1", "Rollout", "NAMESPACE")
	all := clientcmdapi.NewConfig()
	join := func(name string, cluster *sandboxtest.Cluster) *member {
		m := &member{Env: keelsontest.On(t, cluster), line: newLine(t, strings.TrimPrefix(cluster.Config.Host, "https://"))}
		m.Namespace = w.Namespace
		m.Create("apiVersion: v1\nkind: Namespace\nmetadata: {name: NAMESPACE}")
		var err error
		m.kubeconfig, err = clientcmd.LoadFromFile(cluster.Kubeconfig)
		must.Succeed(t, err)
		must.Succeed(t, clientcmdapi.FlattenConfig(m.kubeconfig))
		own := m.kubeconfig.Contexts[m.kubeconfig.CurrentContext]
		m.kubeconfig.Clusters[own.Cluster].Server = "https://" + m.address
		all.Clusters[name], all.AuthInfos[name] = m.kubeconfig.Clusters[own.Cluster], m.kubeconfig.AuthInfos[own.AuthInfo]
		all.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
		return m
	}
	w.a, w.b, w.c = join("a", clusters[0]), join("b", clusters[1]), join("c", clusters[2])
	join("hub", clusters[0])
	all.CurrentContext = "hub"
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must.Succeed(t, clientcmd.WriteToFile(*all, path))
	w.Vars = append(w.Vars, "KUBECONFIG="+path)
	return w
}

const threeContexts = "clusters: {contexts: [{name: a, labels: {tier: canary}}, {name: b, labels: {region: north}}, {name: c}]}"

var fleetApply = []string{"fleet", "apply", "-f", ".", "--timeout", "2m"}

func (w *world) writeRollout(spec ...string) {
	w.Write("rollout.yaml", "apiVersion: keelson.dev/v1alpha1\nkind: Rollout\nmetadata: {name: NAMESPACE}\nspec:\n  "+strings.Join(spec, "\n  ")+"\n")
}

// states is the JSONPath of a text such as "a=Ready b=Pending ".
const states = "{range .status.clusters[*]}{.name}={.state} {end}"

func field(cluster, name string) string {
	return fmt.Sprintf(`{.status.clusters[?(@.name==%q)].%s}`, cluster, name)
}

func (m *member) configMap(name string) keelsontest.Object { return m.Object("v1", "ConfigMap", name) }

// expectVersions checks the ConfigMap "version" of a, b and c, in that order.
func (w *world) expectVersions(want ...string) {
	w.T.Helper()
	for i, m := range []*member{w.a, w.b, w.c} {
		m.configMap("version").Expect("{.data.key}", want[i])
	}
}

// gated is not applied on a cluster until its gate is open.
const gated = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: gated, namespace: NAMESPACE, annotations: {keelson.dev/depends-on: Deployment/NAMESPACE/gate}}"

func (m *member) closeGate() { m.Create(keelsontest.Deployment("gate", sandbox.SimulateHold)) }
func (m *member) openGate()  { m.Create(keelsontest.Deployment("gate", "")) }

const plainSecret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: NAMESPACE}\nstringData: {password: hunter2}"

// encryptSecret writes plainSecret in a form that only the given clusters can read.
func (w *world) encryptSecret(readers ...*member) *sopstest.Key {
	key := sopstest.NewKey(w.T)
	w.Write("secret.yaml", key.Object(w.Expand(plainSecret)))
	for _, m := range readers {
		m.Create("apiVersion: v1\nkind: Secret\nmetadata: {name: keelson-sops, namespace: keelson-system}\nstringData: {fleet.agekey: " + key.Identity + "}")
	}
	return key
}

func (m *member) expectDecrypted() {
	m.T.Helper()
	m.Object("v1", "Secret", "s").Expect("{.data.password}", base64.StdEncoding.EncodeToString([]byte("hunter2")))
}

const failingJob = `apiVersion: batch/v1
kind: Job
metadata: {name: broken, namespace: NAMESPACE}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {sandbox.keelson.dev/simulate: fail}}
    spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/app}]}`

// line forwards connections from a port on loopback to an API server.
type line struct {
	address string
	mu      sync.Mutex
	down    bool
	open    []net.Conn
}

func newLine(t *testing.T, server string) *line {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	l := &line{address: listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		l.setDown(true)
	})
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := new(net.Dialer).DialContext(t.Context(), "tcp", server); err == nil {
				l.join(near, far)
			}
		}
	}()
	return l
}

func (l *line) join(near, far net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = append(l.open, near, far)
	if l.down {
		l.closeAll()
	}
	for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
		go func() {
			_, _ = io.Copy(ends[0], ends[1])
			_ = ends[0].Close()
		}()
	}
}

func (l *line) setDown(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
	if down {
		l.closeAll()
	}
}

func (l *line) closeAll() {
	for _, conn := range l.open {
		_ = conn.Close()
	}
	l.open = nil
}
