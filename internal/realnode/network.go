//go:build linux

package realnode

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"time"
)

const bridge = "node0"

// createBridge gives the test its address, and the default route that Kubernetes looks for. It leads nowhere.
func createBridge() error {
	return ip(exec.Command, "link set lo up", "link add "+bridge+" up type bridge", "address add "+IP+"/24 dev "+bridge, "route add default dev "+bridge)
}

func (n *Node) attachToBridge() error {
	err := ip(exec.Command, fmt.Sprintf("link add %s up master %s type veth peer name eth0 netns %d", n.Name, bridge, n.pid))
	if err != nil {
		return err
	}
	return ip(n.command, "link set lo up", "link set eth0 up", "address add "+n.IP+"/24 dev eth0", "route add default via "+IP)
}

func ip(command func(string, ...string) *exec.Cmd, lines ...string) error {
	cmd := command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	_, err := output(cmd)
	return err
}

// RouteKubernetesService does kube-proxy's work on the node of Run, for the one Service through which pods find the
// API server. Other Services have no route: reach their pods by address.
func (c *Cluster) RouteKubernetesService() {
	c.t.Helper()
	const clusterIP = "10.96.0.1"
	c.must(ip(exec.Command, "address add "+clusterIP+"/32 dev lo"))
	c.proxy(clusterIP+":443", func() string { return IP + apiPort })
}

// proxy forwards each connection to the address that backend gives for it.
func (c *Cluster) proxy(address string, backend func() string) {
	listener, err := net.Listen("tcp", address)
	c.must(err)
	c.t.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go func() { forward(client, backend()) }()
		}
	}()
}

func forward(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // Either end sees a failure as a closed connection.
	}()
	_, _ = io.Copy(client, server)
}

// A balancer chooses among the API servers of a cluster.
type balancer struct {
	mu      sync.Mutex
	servers []string
}

func (b *balancer) add(address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.servers = append(b.servers, address)
}

// healthChecker trusts any certificate, as a load balancer does: it sends nothing.
var healthChecker = &http.Client{
	Timeout:   5 * time.Second,
	Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
}

// pick returns the first server that is ready, or else the first of all.
func (b *balancer) pick() string {
	b.mu.Lock()
	servers := b.servers
	b.mu.Unlock()
	for _, address := range servers {
		response, err := healthChecker.Get("https://" + address + "/readyz")
		if err != nil {
			continue
		}
		response.Body.Close()
		if response.StatusCode == http.StatusOK {
			return address
		}
	}
	return servers[0]
}
