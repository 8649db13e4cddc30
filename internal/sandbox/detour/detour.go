// Package detour puts a proxy on loopback before an API server, so that tests and benchmarks can
// delay, fail or count the requests of a program.
package detour

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Interceptor handles a request, and calls forward to have the API server answer it.
type Interceptor func(w http.ResponseWriter, r *http.Request, forward http.Handler)

// Proxy passes requests on with the credentials that it was given.
type Proxy struct {
	server    *httptest.Server
	intercept atomic.Pointer[Interceptor]
}

// Start serves a proxy, and writes a kubeconfig file that leads through it. The context has the file's name.
func Start(config *rest.Config, kubeconfig string) (*Proxy, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		// A server that is down breaks the connection, and sends no status.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	p := &Proxy{}
	p.Intercept(nil)
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(*p.intercept.Load())(w, r, forward)
	}))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()

	name := filepath.Base(kubeconfig)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	err = clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{name: {Server: p.server.URL, CertificateAuthorityData: authority}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {}},
		Contexts:  map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}}, CurrentContext: name,
	}, kubeconfig)
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Intercept gives later requests to an interceptor, or with nil passes them on.
func (p *Proxy) Intercept(interceptor Interceptor) {
	if interceptor == nil {
		interceptor = func(w http.ResponseWriter, r *http.Request, forward http.Handler) { forward.ServeHTTP(w, r) }
	}
	p.intercept.Store(&interceptor)
}

// Reset breaks every open connection.
func (p *Proxy) Reset() { p.server.CloseClientConnections() }

// Close stops the proxy.
func (p *Proxy) Close() {
	p.Reset()
	p.server.Close()
}

// IsWrite reports whether a request could change the cluster.
func IsWrite(r *http.Request) bool { return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") }

// IsWatch reports whether a request opens a watch.
func IsWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }
