package guides

import (
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
)

// A proxy answers for a guide's hosts, over HTTP and HTTPS, and forwards nothing beyond loopback.
// The certificate of httptest covers example.com and *.example.com.
type proxy struct {
	t *testing.T
	// hosts maps a name to its http.Handler.
	hosts sync.Map
	// env makes Go programs, git and curl use the proxy and trust its certificate.
	env []string
}

func startProxy(t *testing.T) *proxy {
	p := &proxy{t: t}
	secure := httptest.NewUnstartedServer(http.HandlerFunc(p.route))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(secure.Close)
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect && p.handlerFor(r) != nil {
			tunnel(w, secure.Listener.Addr().String())
			return
		}
		p.route(w, r)
	}))
	t.Cleanup(plain.Close)

	ca := filepath.Join(t.TempDir(), "ca.crt")
	must.Succeed(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		p.env = append(p.env, name+"="+plain.URL)
	}
	p.env = append(p.env, "NO_PROXY=127.0.0.1,localhost", "no_proxy=127.0.0.1,localhost", "SSL_CERT_FILE="+ca, "GIT_SSL_CAINFO="+ca, "CURL_CA_BUNDLE="+ca)
	return p
}

func (p *proxy) handlerFor(r *http.Request) http.Handler {
	host := r.Host
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	value, _ := p.hosts.Load(host)
	handler, _ := value.(http.Handler)
	return handler
}

func (p *proxy) route(w http.ResponseWriter, r *http.Request) {
	handler := p.handlerFor(r)
	if handler == nil {
		p.t.Errorf("a request for %s, which the guide's test does not serve", r.Host)
		w.WriteHeader(http.StatusForbidden)
		return
	}
	handler.ServeHTTP(w, r)
}

func tunnel(w http.ResponseWriter, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	// An error means that one side has hung up.
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, buffered)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
