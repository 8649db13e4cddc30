// Package ui serves the status page. It only reads, and only to a browser on this machine that has its token.
package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/workflow"
)

//go:embed page
var files embed.FS

// Server is the page of one cluster.
type Server struct {
	title, namespace string
	viewer           explain.Viewer
	token            string
	artist           artist
	current          atomic.Pointer[edition]

	histories    background[explain.History]
	drifts       background[[]plan.Drift]
	certificates background[[]addon.Certificate]
	heartbeats   background[map[string]time.Time]
}

// New returns the page of a kubeconfig context, for one namespace or, if that is empty, for all. Show must
// be called before it serves.
func New(title, namespace string, viewer explain.Viewer) *Server {
	return &Server{title: title, namespace: namespace, viewer: viewer, token: rand.Text()}
}

// Path is where the page is served. It holds a random token, which keeps out the machine's other users.
// Relative links carry a path along, and unlike a cookie it is not sent to other ports.
func (s *Server) Path() string { return "/" + s.token + "/" }

// Handler returns the routes, which are all under Path.
func (s *Server) Handler() http.Handler {
	page, _ := fs.Sub(files, "page") // The folder is embedded.
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(page))
	routes.HandleFunc("GET /api/overview", s.serveOverview)
	routes.HandleFunc("GET /api/detail", s.serveDetail)
	routes.HandleFunc("GET /api/certificates", s.serveCertificates)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Another site's name can be made to resolve to this machine, but it then stands in this header.
		if !source.IsLoopback(r.Host) {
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

// serveOverview leaves the overview out if the browser has that version. The page polls, because a stream
// would hold one of the six connections that a browser has for all its tabs.
func (s *Server) serveOverview(w http.ResponseWriter, r *http.Request) {
	current := s.current.Load()
	answer := struct {
		Contact  workflow.Contact `json:"contact"`
		Version  string           `json:"version"`
		Overview json.RawMessage  `json:"overview,omitempty"`
	}{Contact: current.Contact, Version: current.version}
	if r.URL.Query().Get("have") != current.version {
		answer.Overview = current.overview
	}
	reply(w, answer)
}

func (s *Server) serveDetail(w http.ResponseWriter, r *http.Request) {
	found, known := s.detail(s.current.Load(), r.URL.Query().Get("id"))
	if !known {
		http.Error(w, "it no longer exists", http.StatusNotFound)
		return
	}
	reply(w, found)
}

func (s *Server) serveCertificates(w http.ResponseWriter, _ *http.Request) {
	current := s.current.Load()
	reply(w, s.certificates.get("", current.Contact.Lost != "", func(ctx context.Context) ([]addon.Certificate, error) {
		view := current.Session.Cluster.NewView(func() {})
		defer view.Close()
		all, err := addon.Certificates(ctx, view, current.Session.Frontends)
		return slices.DeleteFunc(all, func(c addon.Certificate) bool { return s.namespace != "" && c.Namespace != s.namespace }), err
	}))
}

func reply(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // The browser may have gone.
}
