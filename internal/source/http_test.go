package source

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

func TestCredentialsAndTrust(t *testing.T) {
	repo := repositoryWith(t, sourcetest.Options{Username: "ann", Password: secret, ClientCert: true}, "1.0.0")
	full := Access{Username: "ann", Password: secret, CA: repo.CA, ClientCert: repo.ClientCert, ClientKey: repo.ClientKey}
	f := newFetcher(t)
	ref := ChartRef{Repo: repo.URL, Chart: "app", Version: "1.0.0", Access: full}
	must.Get(f.Chart(t.Context(), ref))

	// The chart is now cached, and no lesser access may get it from there.
	for name, test := range map[string]struct {
		change func(*Access)
		class  trait
		want   string
	}{
		"no password":    {func(a *Access) { a.Username, a.Password = "", "" }, refused, "401"},
		"wrong password": {func(a *Access) { a.Password += "!" }, refused, "check the credentials"},
		"no CA":          {func(a *Access) { a.CA = nil }, refused, "supply the server's CA"},
		"no certificate": {func(a *Access) { a.ClientCert, a.ClientKey = nil, nil }, refused, "client certificate"},
		"bad CA":         {func(a *Access) { a.CA = []byte(secret) }, permanent, "no PEM certificate"},
		"no key":         {func(a *Access) { a.ClientKey = nil }, permanent, "not a PEM pair"},
		"bad proxy":      {func(a *Access) { a.Proxy = "ftp://u:" + secret + "@127.0.0.1" }, permanent, "proxy"},
	} {
		t.Run(name, func(t *testing.T) {
			lesser := ref
			test.change(&lesser.Access)
			if _, ok := f.CachedChart(lesser); ok {
				t.Error("got it from the cache")
			}
			wantFailure(t, errorOf(f.Chart(t.Context(), lesser)), test.class, repo.URL, test.want)
		})
	}

	ref.Repo = strings.Replace(repo.URL, "://", "://ann:"+secret+"@", 1)
	ref.Access = Access{InsecureSkipTLSVerify: true, ClientCert: repo.ClientCert, ClientKey: repo.ClientKey}
	must.Get(f.Chart(t.Context(), ref))
	ref.Repo += "/absent?token=" + secret
	wantFailure(t, errorOf(f.Chart(t.Context(), ref)), refused, repo.URL+"/absent", "404")
	if printed := fmt.Sprintf("%v %+v %#v", full, ChartRef{Access: full}, full); strings.Contains(printed, secret) {
		t.Errorf("printing shows the password: %s", printed)
	}
}

func TestAnIndexCannotNameAnothersCachedChart(t *testing.T) {
	private, f := repositoryWith(t, sourcetest.Options{Username: "ann", Password: secret}, "1.0.0"), newFetcher(t)
	c := must.Get(f.Chart(t.Context(), ChartRef{Repo: private.URL, Chart: "app", Access: Access{Username: "ann", Password: secret}}))
	public := sourcetest.NewRepository(t, sourcetest.Options{})
	public.Put("index.yaml", append(indexNaming(private.URL+"/charts/app-1.0.0.tgz"), "    digest: "+hexOf(c.Digest)...))
	wantFailure(t, errorOf(f.Chart(t.Context(), ChartRef{Repo: public.URL, Chart: "app"})), refused, "401")
}

func TestProxy(t *testing.T) {
	repo := repositoryWith(t, sourcetest.Options{}, "1.0.0")
	forward := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}}
	proxy := sourcetest.NewRepository(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Proxy-Authorization") == "" {
			w.WriteHeader(http.StatusProxyAuthRequired)
		} else {
			forward.ServeHTTP(w, r)
		}
		return true
	})})
	ref := ChartRef{Repo: repo.URL, Chart: "app", Access: Access{Proxy: "http://ann:" + secret + "@" + proxy.Host}}
	must.Get(newFetcher(t).Chart(t.Context(), ref))
	if n := proxy.Requests("GET"); n != 2 {
		t.Errorf("the proxy saw %d requests, want 2", n)
	}
	ref.Access.Proxy = proxy.URL
	wantFailure(t, errorOf(newFetcher(t).Chart(t.Context(), ref)), refused, "proxy's credentials")
}

func TestRetries(t *testing.T) {
	status := func(code int, retryAfter string) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) {
			w.Header().Set("Retry-After", retryAfter)
			http.Error(w, secret, code)
		}
	}
	for name, test := range map[string]struct {
		fault    func(http.ResponseWriter)
		faults   int32
		requests int
		class    trait
		want     string
	}{
		"503 passes": {fault: status(503, ""), faults: 3, requests: 4},
		"429 passes": {fault: status(429, "0"), faults: 1, requests: 2},
		"reset":      {fault: func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, faults: 2, requests: 3},
		"cut body":   {fault: func(w http.ResponseWriter) { w.Header().Set("Content-Length", "99") }, faults: 1, requests: 2},
		"500 stays":  {fault: status(500, ""), faults: 9, requests: 4, want: "500"},
		"long wait":  {fault: status(429, "3600"), faults: 9, requests: 1, want: "429"},
		"wait until": {fault: status(503, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)), faults: 9, requests: 1, want: "503"},
		"403":        {fault: status(403, ""), faults: 9, requests: 1, class: refused, want: "403"},
	} {
		t.Run(name, func(t *testing.T) {
			var n atomic.Int32
			repo := repositoryWith(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				faulty := n.Add(1) <= test.faults
				if faulty {
					test.fault(w)
				}
				return faulty
			})}, "1.0.0")
			_, err := newFetcher(t).Chart(t.Context(), ChartRef{Chart: repo.URL + "/charts/app-1.0.0.tgz?token=" + secret})
			if test.want != "" {
				wantFailure(t, err, test.class, test.want)
			} else if err != nil {
				t.Error(err)
			}
			if got := repo.Requests(""); got != test.requests {
				t.Errorf("%d requests, want %d", got, test.requests)
			}
		})
	}
}

func TestMisbehavingServersEnd(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	repo := sourcetest.NewRepository(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch r.URL.Path {
		case "/hang":
			<-r.Context().Done()
		case "/trickle":
			for ; r.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
				_, _ = w.Write([]byte{0})
				w.(http.Flusher).Flush()
			}
		case "/endless":
			for r.Context().Err() == nil {
				_, _ = w.Write(make([]byte, 1<<20))
			}
		case "/huge/index.yaml":
			w.Header().Set("Content-Length", fmt.Sprint(MaxDownloadSize+1))
		case "/bomb/index.yaml":
			w.Header().Set("Content-Encoding", "gzip")
			for zipped := must.Get(gzip.NewWriterLevel(w, gzip.BestSpeed)); r.Context().Err() == nil; {
				_, _ = zipped.Write(make([]byte, 1<<20))
			}
		default:
			http.Redirect(w, r, "/loop?token="+secret, http.StatusFound)
		}
		return true
	})})
	f, impatient := newFetcher(t), newFetcher(t)
	impatient.patience.stall = 100 * time.Millisecond
	get := func(ctx context.Context, f *Fetcher, path string) error {
		return errorOf(f.Chart(ctx, ChartRef{Chart: repo.URL + path}))
	}
	wantFailure(t, get(t.Context(), impatient, "/hang"), 0, "little or nothing")
	wantFailure(t, get(t.Context(), impatient, "/trickle"), 0, "little or nothing")
	wantFailure(t, get(t.Context(), f, "/endless"), permanent, "100 MiB")
	wantFailure(t, get(t.Context(), f, "/loop"), 0, "redirects")
	wantFailure(t, errorOf(f.Index(t.Context(), repo.URL+"/huge", Access{})), permanent, "index is larger than the limit of 100 MiB")
	wantFailure(t, errorOf(f.Index(t.Context(), repo.URL+"/bomb", Access{})), permanent, "index is larger than the limit of 100 MiB")
	wantFailure(t, errorOf(f.Index(t.Context(), "https://"+repo.Host, Access{})), refused, "does not speak TLS")

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := get(ctx, f, "/hang"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("past the caller's deadline: %v", err)
	}
}

func TestArchiveLabelledAsGzipEncoded(t *testing.T) {
	repo := repositoryWith(t, sourcetest.Options{Wrap: intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, ".tgz") {
			w.Header().Set("Content-Encoding", "gzip")
		}
		return false
	})}, "1.0.0")
	if _, err := newFetcher(t).Chart(t.Context(), ChartRef{Repo: repo.URL, Chart: "app"}); err != nil {
		t.Error(err)
	}
}
