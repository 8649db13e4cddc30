package sourcetest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// Options say what a server demands. The zero value is anonymous plain HTTP.
type Options struct {
	// Username and Password are required as basic authentication.
	Username, Password string
	// BearerToken is required as a bearer token. A registry hands it out at its
	// token endpoint, for the Username and Password if those are set.
	BearerToken string
	TLS         bool
	// ClientCert requires a client certificate, and implies TLS.
	ClientCert bool
	// Wrap, if set, stands before the server, to watch requests or inject faults.
	Wrap func(next http.Handler) http.Handler
}

// Server is what all the HTTP servers here have in common.
type Server struct {
	// Host is the address, as 127.0.0.1:port.
	Host string
	// CA, ClientCert and ClientKey are PEM, set as the Options call for them.
	CA, ClientCert, ClientKey []byte

	http *httptest.Server

	mu       sync.Mutex
	requests []string
}

func serve(t testing.TB, options Options, handler http.Handler) *Server {
	t.Helper()
	if options.Wrap != nil {
		handler = options.Wrap(handler)
	}
	s := &Server{}
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.note(r.Method + " " + r.URL.Path)
		handler.ServeHTTP(w, r)
	}))
	s.http.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Host = s.http.Listener.Addr().String()
	if options.ClientCert {
		s.http.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: s.issueClientCert(t), MinVersion: tls.VersionTLS12}
	}
	if options.TLS || options.ClientCert {
		s.http.StartTLS()
		s.CA = pemOf("CERTIFICATE", s.http.Certificate().Raw)
	} else {
		s.http.Start()
	}
	t.Cleanup(s.Close)
	return s
}

// Close makes the server unreachable.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// Requests counts the requests so far whose "METHOD /path" contains part.
func (s *Server) Requests(part string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := 0
	for _, request := range s.requests {
		if strings.Contains(request, part) {
			n++
		}
	}
	return n
}

func (s *Server) note(request string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
}

func (s *Server) issueClientCert(t testing.TB) *x509.CertPool {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		DNSNames:    []string{"client"},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	s.ClientCert, s.ClientKey = pemOf("CERTIFICATE", cert), pemOf("PRIVATE KEY", key)
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(s.ClientCert)
	return pool
}

func pemOf(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// guard demands the bearer token if there is one, else the password if there is one.
func (o Options) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		username, password, _ := r.BasicAuth()
		switch {
		case o.BearerToken != "" && r.Header.Get("Authorization") != "Bearer "+o.BearerToken:
			scheme := "http"
			if r.TLS != nil {
				scheme = "https"
			}
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+scheme+"://"+r.Host+`/token",service="sourcetest"`)
			w.WriteHeader(http.StatusUnauthorized)
		case o.BearerToken == "" && o.Password != "" && (username != o.Username || password != o.Password):
			w.Header().Set("WWW-Authenticate", `Basic realm="sourcetest"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}
