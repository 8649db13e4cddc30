// Package ui serves the status page. It only reads, and only to a browser on this machine that has its token.
package ui

import (
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
)

//go:embed page
var files embed.FS

// Server is the page of one cluster.
type Server struct {
	title     string
	token     string
	cluster   *cluster.Cluster
	frontends []addon.Frontend
	artist    artist

	mu      sync.Mutex
	current *edition
}

// New returns a server that shows nothing until Show is called.
func New(title string, c *cluster.Cluster, frontends []addon.Frontend) *Server {
	return &Server{title: title, token: rand.Text(), cluster: c, frontends: frontends, current: &edition{replaced: make(chan struct{})}}
}

// Path is where the page is served. It holds a random token, which keeps out the machine's other users.
// Relative links carry a path along, and unlike a cookie it is not sent to other ports.
func (s *Server) Path() string { return "/" + s.token + "/" }

// Handler returns the routes, which are all under Path.
func (s *Server) Handler() http.Handler {
	page, _ := fs.Sub(files, "page") // The folder is embedded.
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(page))
	routes.HandleFunc("GET /api/overview", s.streamOverview)
	routes.HandleFunc("GET /api/detail", s.serveDetail)
	routes.HandleFunc("GET /api/certificates", s.serveCertificates)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Another site's name can be made to resolve to this machine, but it then stands in this header.
		if !IsLoopback(r.Host) {
			http.Error(w, "open this page as localhost or by a loopback address", http.StatusMisdirectedRequest)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; require-trusted-types-for 'script'")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Referrer-Policy", "no-referrer")
		token, _, slash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) != 1:
			http.Error(w, "open the whole address that keelson ui printed; it changes with each start", http.StatusForbidden)
		case !slash:
			http.Redirect(w, r, s.Path(), http.StatusFound)
		default:
			http.StripPrefix("/"+s.token, routes).ServeHTTP(w, r)
		}
	})
}

// IsLoopback reports whether a host, with or without a port, can only be this machine.
func IsLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return name == "localhost" || (err == nil && address.IsLoopback())
}

func (s *Server) edition() *edition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// streamOverview sends each edition as a server-sent event. A slow reader skips those in between.
func (s *Server) streamOverview(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		current := s.edition()
		if current.overview != nil {
			fmt.Fprintf(w, "data: %s\n\n", current.overview)
		}
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-r.Context().Done():
			return
		case <-current.replaced:
		}
	}
}

func (s *Server) serveDetail(w http.ResponseWriter, r *http.Request) {
	found, known := s.edition().detail(r.Context(), s.cluster, r.URL.Query().Get("id"))
	if !known {
		http.Error(w, "it no longer exists", http.StatusNotFound)
		return
	}
	reply(w, found)
}

func (s *Server) serveCertificates(w http.ResponseWriter, r *http.Request) {
	view := s.cluster.NewView(func() {})
	defer view.Close()
	all, err := addon.Certificates(r.Context(), view, s.frontends)
	reply(w, struct {
		Certificates []addon.Certificate `json:"certificates"`
		Problem      string              `json:"problem,omitempty"`
	}{all, textOf(err)})
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func reply(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // The browser may have gone.
}
