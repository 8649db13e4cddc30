package model_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/keelson-dev/keelson/chaos/model"
	"github.com/keelson-dev/keelson/internal/sandbox/detour"
)

// A gate stands before the API server for one history. It counts Keelson's writes, and stops the one
// that a cut names.
type gate struct {
	began time.Time

	mu      sync.Mutex
	cut     model.Cut
	counted int
	// mayCut puts a cut off to a later write while it is false.
	mayCut func() bool
	// reached is closed at the cut. The write that is stopped goes on when resume is closed.
	reached, resume chan struct{}
	// fired is set once the cut has its write. If it kills, dropping is too, and no later write passes.
	fired, dropping bool
	// writes counts those that have ended, and underWay the others. reads counts those under way.
	writes, underWay, reads int
	lastWrite, lastRequest  time.Time
	trace                   strings.Builder
}

func newGate() *gate { return &gate{began: time.Now()} }

// arm sets the next cut, and counts from here.
func (g *gate) arm(cut model.Cut, mayCut func() bool) (reached <-chan struct{}, resume func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cut, g.counted, g.mayCut, g.fired, g.dropping = cut, 0, mayCut, false, false
	g.reached, g.resume = make(chan struct{}), make(chan struct{})
	resumed := g.resume
	return g.reached, sync.OnceFunc(func() { close(resumed) })
}

// disarm takes the cut back, and reports whether that was in time.
func (g *gate) disarm() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cut = model.Cut{}
	return !g.fired
}

func (g *gate) serve(w http.ResponseWriter, r *http.Request, forward http.Handler) {
	// The lease is written by the clock.
	if strings.Contains(r.URL.Path, "/leases") {
		forward.ServeHTTP(w, r)
		return
	}
	if !detour.IsWrite(r) {
		if !detour.IsWatch(r) {
			g.addReads(1)
			defer g.addReads(-1)
		}
		forward.ServeHTTP(w, r)
		return
	}
	cut, reached, resume := g.admit(r)
	defer g.finish()
	stop := func() {
		if reached != nil {
			close(reached)
		}
		<-resume
	}
	if resume != nil && !cut.After {
		stop()
		// The API server also drops a request whose sender gives up before its turn has come.
		if cut.Kill || r.Context().Err() != nil {
			panic(http.ErrAbortHandler)
		}
	}
	// From here a write takes effect whatever becomes of its sender.
	answer := httptest.NewRecorder()
	forward.ServeHTTP(answer, r.WithContext(context.WithoutCancel(r.Context())))
	if !strings.HasSuffix(r.URL.Path, "/events") {
		g.logf("  %s %s (%d)", r.Method, shortPath(r.URL.Path), answer.Code)
	}
	if resume != nil && cut.After {
		stop()
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // The sender may be dead.
}

// admit counts a write. For one that is to be stopped it returns how, and the channels.
func (g *gate) admit(r *http.Request) (cut model.Cut, reached, resume chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.underWay++
	g.lastWrite, g.lastRequest = time.Now(), time.Now()
	if g.dropping {
		return model.Cut{Kill: true}, nil, g.resume
	}
	if g.cut.ConfigMapsOnly && !strings.Contains(r.URL.Path, "/configmaps") {
		return model.Cut{}, nil, nil
	}
	g.counted++
	if g.cut.Write == 0 || g.counted < g.cut.Write || !g.mayCut() {
		return model.Cut{}, nil, nil
	}
	cut = g.cut
	g.cut, g.fired, g.dropping = model.Cut{}, true, cut.Kill
	g.log(fmt.Sprintf("%s: %s %s", cut, r.Method, shortPath(r.URL.Path)))
	return cut, g.reached, g.resume
}

func (g *gate) addReads(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reads += n
	g.lastRequest = time.Now()
}

func (g *gate) finish() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.underWay--
	g.writes++
	g.lastWrite, g.lastRequest = time.Now(), time.Now()
}

// activity is what the gate has seen up to one moment.
type activity struct {
	writes, underWay, reads  int
	sinceWrite, sinceRequest time.Duration
}

func (g *gate) activity() activity {
	g.mu.Lock()
	defer g.mu.Unlock()
	return activity{g.writes, g.underWay, g.reads, time.Since(g.lastWrite), time.Since(g.lastRequest)}
}

// quietFor reports whether nothing has been written for that long.
func (a activity) quietFor(span time.Duration) bool { return a.underWay == 0 && a.sinceWrite >= span }

// logf adds a line to the trace.
func (g *gate) logf(format string, args ...any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.log(fmt.Sprintf(format, args...))
}

func (g *gate) log(line string) {
	fmt.Fprintf(&g.trace, "%6.2fs %s\n", time.Since(g.began).Seconds(), line)
}

func (g *gate) traced() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.trace.String()
}

func shortPath(path string) string {
	if _, rest, inNamespace := strings.Cut(path, "/namespaces/"+model.Namespace+"/"); inNamespace {
		return rest
	}
	return path
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
