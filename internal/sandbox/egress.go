package sandbox

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
)

// egressProxy carries every call of the API server to a webhook, an aggregated API, a Service or a node. The sandbox's
// simulated addresses belong to somebody's real network, so at most loopback gets through.
type egressProxy struct {
	backends backends
	// allowLoopback is off with stand-ins, where manifests under review must not reach this machine's other servers.
	allowLoopback bool
}

func serveEgress(socket string, proxy egressProxy) (*http.Server, error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, fmt.Errorf("%w; a socket's path is limited to about 100 bytes, so try a shorter TMPDIR", err)
	}
	server := &http.Server{Handler: http.HandlerFunc(proxy.tunnel)}
	go server.Serve(listener) //nolint:errcheck // It returns when the server is closed.
	return server, nil
}

// tunnel answers a CONNECT request. It writes its own status line, the only part that the API server reports.
func (p egressProxy) tunnel(w http.ResponseWriter, r *http.Request) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()

	target, ok := loopbackAddress(r.Host)
	if !ok || !p.allowLoopback {
		target, ok = p.backends.simulate(r.Context(), r.Host)
	}
	if !ok {
		reachable := "its stand-ins"
		if p.allowLoopback {
			reachable = "loopback"
		}
		fmt.Fprintf(client, "HTTP/1.1 403 the sandbox runs no containers and reaches only %s\r\n\r\n", reachable)
		return
	}
	server, err := net.Dial("tcp", target.String())
	if err != nil {
		fmt.Fprintf(client, "HTTP/1.1 502 %v\r\n\r\n", err)
		return
	}
	defer server.Close()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")

	// Either side's end, for whatever reason, ends the tunnel.
	go func() {
		_, _ = io.Copy(server, buffered)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// loopbackAddress parses host:port and says whether it is on this machine. It asks no name server.
func loopbackAddress(hostPort string) (netip.AddrPort, bool) {
	if host, port, _ := net.SplitHostPort(hostPort); host == "localhost" {
		hostPort = net.JoinHostPort(loopback, port)
	}
	address, err := netip.ParseAddrPort(hostPort)
	return address, err == nil && address.Addr().IsLoopback()
}
