package ui_test

import (
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

// proxy stands on loopback in front of a test's API server, and can take it away.
type proxy struct {
	t                 *testing.T
	address, upstream string

	mu       sync.Mutex
	listener net.Listener
	links    []*link
	silent   bool
}

// link is one connection. Once muted it stays open and passes nothing on, as behind a firewall that has forgotten it.
type link struct {
	client, server net.Conn
	muted          atomic.Bool
}

// newProxy also returns a kubeconfig that leads through the proxy.
func newProxy(t *testing.T, e *keelsontest.Env) (*proxy, string) {
	p := &proxy{t: t, address: "127.0.0.1:0", upstream: strings.TrimPrefix(e.Cluster.Config.Host, "https://")}
	p.restore()
	t.Cleanup(p.refuse)
	return p, kubeconfigWith(e, func(c *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { c.Server = "https://" + p.address })
}

func kubeconfigWith(e *keelsontest.Env, change func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) string {
	config := must.Get(clientcmd.LoadFromFile(e.Cluster.Kubeconfig))
	current := config.Contexts[config.CurrentContext]
	change(config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo])
	path := filepath.Join(e.T.TempDir(), "kubeconfig")
	must.Succeed(e.T, clientcmd.WriteToFile(*config, path))
	return path
}

// restore lets new connections through.
func (p *proxy) restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent = false
	if p.listener == nil {
		listener, err := net.Listen("tcp", p.address)
		must.Succeed(p.t, err)
		p.listener, p.address = listener, listener.Addr().String()
		go p.accept(listener)
	}
}

func (p *proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", p.upstream)
		if err != nil {
			client.Close()
			continue
		}
		l := &link{client: client, server: server}
		p.mu.Lock()
		l.muted.Store(p.silent)
		p.links = append(p.links, l)
		p.mu.Unlock()
		go l.pass(client, server)
		go l.pass(server, client)
	}
}

func (l *link) pass(from io.Reader, to io.WriteCloser) {
	data := make([]byte, 32<<10)
	for {
		n, err := from.Read(data)
		if l.muted.Load() {
			return
		}
		if _, failed := to.Write(data[:n]); err != nil || failed != nil {
			to.Close()
			return
		}
	}
}

// refuse closes the port and every connection.
func (p *proxy) refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		p.listener.Close()
	}
	for _, l := range p.links {
		l.client.Close()
		l.server.Close()
	}
	p.listener, p.links = nil, nil
}

// silence mutes every connection, and those that are made until restore.
func (p *proxy) silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent = true
	for _, l := range p.links {
		l.muted.Store(true)
	}
}
