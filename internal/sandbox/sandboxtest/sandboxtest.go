// Package sandboxtest gives tests a real Kubernetes cluster.
//
// Most tests share one, each in a namespace of its own:
//
//	func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }
//
//	func TestInstall(t *testing.T) {
//		cluster := sandboxtest.Shared(t)
//		namespace := cluster.Namespace(t)
//		...
//	}
package sandboxtest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/sandbox"
)

// UserAgent marks the requests of Cluster.Client, to tell them from those of the code under test.
const UserAgent = "sandboxtest"

// Cluster is a sandbox that keeps an audit log. Copy its Config before changing it.
type Cluster struct {
	*sandbox.Cluster
	// Client is for a test's own setup and checks.
	Client kubernetes.Interface
	// marked is the offset of a recent Mark, so that the next need not read the whole audit log.
	marked atomic.Int64
}

// An Option changes a private cluster.
type Option func(*sandbox.Options)

// WithNodes sets the number of nodes.
func WithNodes(count int) Option { return func(o *sandbox.Options) { o.Nodes = count } }

// WithLoadBalancers gives LoadBalancer Services an address.
func WithLoadBalancers() Option { return func(o *sandbox.Options) { o.LoadBalancers = true } }

// WithStandIns turns the stand-ins on.
func WithStandIns() Option { return func(o *sandbox.Options) { o.StandIns = true } }

// WithAPIServerFlags adds flags to the API server's.
func WithAPIServerFlags(flags ...string) Option {
	return func(o *sandbox.Options) { o.APIServerFlags = flags }
}

// shared returns the test binary's cluster. It is set by Main, as the testing package passes tests nothing.
var shared func() (*Cluster, error)

// Main runs a package's tests, and then stops the shared cluster if any of them used it.
func Main(m *testing.M) int {
	var cluster *Cluster
	shared = sync.OnceValues(func() (_ *Cluster, err error) {
		cluster, err = start(context.Background())
		return cluster, err
	})
	code := m.Run()
	if cluster != nil {
		if err := cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stop the shared sandbox:", err)
			return 1
		}
	}
	return code
}

// SkipIfShort skips a test that needs a cluster under `go test -short`. Shared and New call it.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a cluster")
	}
}

// Shared returns the test binary's one cluster, and starts it on first use.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	SkipIfShort(t)
	if shared == nil {
		t.Fatal("sandboxtest.Shared needs: func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }")
	}
	cluster, err := shared()
	if err != nil {
		t.Fatalf("start the shared sandbox: %v", err)
	}
	return cluster
}

// New starts a cluster for this test alone.
func New(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	SkipIfShort(t)
	cluster, err := start(t.Context(), options...)
	if err != nil {
		t.Fatalf("start a sandbox: %v", err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Errorf("stop the sandbox: %v", err)
		}
	})
	return cluster
}

func start(ctx context.Context, options ...Option) (*Cluster, error) {
	opts := sandbox.Options{Nodes: sandbox.DefaultNodes, Audit: true, Progress: os.Stderr}
	for _, option := range options {
		option(&opts)
	}
	cluster, err := sandbox.Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(cluster.Config)
	config.UserAgent = UserAgent
	return &Cluster{Cluster: cluster, Client: kubernetes.NewForConfigOrDie(config)}, nil
}

// Namespace creates a namespace with a new name, and returns the name once pods can be created there.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	namespace, err := c.Client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	if err != nil {
		t.Fatalf("create a namespace: %v", err)
	}
	Eventually(t, func() error {
		_, err := c.Client.CoreV1().ServiceAccounts(namespace.Name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return namespace.Name
}

// Mark is a moment in the audit log. The zero Mark is its beginning.
type Mark struct {
	offset int64
	at     time.Time
}

// Mark returns the present end of the audit log.
func (c *Cluster) Mark(t testing.TB) Mark {
	t.Helper()
	_, end := c.readAuditLog(t, c.marked.Load())
	c.marked.Store(end)
	return Mark{offset: end, at: time.Now().Truncate(time.Microsecond)}
}

// RequestsSince returns the requests made after a mark by anyone but the cluster's own programs.
// On the shared cluster that includes parallel tests.
func (c *Cluster) RequestsSince(t testing.TB, mark Mark) []sandbox.Request {
	t.Helper()
	requests, _ := c.readAuditLog(t, mark.offset)
	// A request is logged when it ends, which can be seconds after its client has given up and exited.
	return slices.DeleteFunc(requests, func(request sandbox.Request) bool { return request.Received.Before(mark.at) })
}

func (c *Cluster) readAuditLog(t testing.TB, from int64) ([]sandbox.Request, int64) {
	t.Helper()
	requests, end, err := sandbox.ReadAuditLog(c.AuditLog, from)
	if err != nil {
		t.Fatalf("read the audit log: %v", err)
	}
	return requests, end
}

// Eventually repeats a check until it passes. After a minute it fails the test with the check's last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	const patience = time.Minute
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(pause)
	}
}
