package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/detour"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// sampled is the number of interruptions for each scenario, unless all are asked for.
const sampled = 2

// A cut kills Keelson at its nth write, before that takes effect or just after. The zero cut never comes.
type cut struct {
	n     int
	after bool
}

func (c cut) String() string {
	if c.after {
		return fmt.Sprint("after write ", c.n)
	}
	return fmt.Sprint("before write ", c.n)
}

// outcome is what must be the same whether a command was interrupted or not.
type outcome struct {
	State     map[string]string
	Survivors []string
}

func TestAnInterruptionChangesNoOutcome(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			if !*everyWrite {
				s.interruptOn(t, sandboxtest.Shared(t))
				return
			}
			t.Parallel()
			s.interruptOn(t, sandboxtest.New(t))
		})
	}
}

func (s scenario) interruptOn(t *testing.T, clusters ...*sandboxtest.Cluster) {
	if s.fleet {
		clusters = append(clusters, sandboxtest.New(t))
	}
	want, writes := s.run(newWorld(t, clusters...), cut{})
	var cuts []cut
	for n := 1; n <= writes; n++ {
		cuts = append(cuts, cut{n, false}, cut{n, true})
	}
	if !*everyWrite {
		// One from each equal part of the run.
		random, part := rand.New(rand.NewPCG(*seed, uint64(len(s.name)))), len(cuts)/sampled
		for i := range sampled {
			cuts[i] = cuts[i*part+random.IntN(part)]
		}
		cuts = cuts[:sampled]
	}
	reached := 0
	for _, c := range cuts {
		t.Run(c.String(), func(t *testing.T) {
			got, made := s.run(newWorld(t, clusters...), c)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("the outcome differs (-undisturbed +interrupted):\n%s", diff)
			}
			if made >= c.n {
				reached++
			}
		})
	}
	t.Logf("%d writes; interrupted %d times", writes, reached)
}

// run returns the outcome, and the number of writes that the first attempt got to.
func (s scenario) run(w *world, c cut) (outcome, int) {
	s.prepare(w)
	before := w.census(s.namespaces...)
	result, writes := w.runUntil(c, s.command)
	if c.n > 0 && writes >= c.n {
		again := s.command
		if s.again != nil {
			again = s.again
		}
		result = w.Run(again...)
	}
	if result.Code != s.code {
		w.T.Fatalf("want exit code %d, got %s", s.code, result)
	}
	if s.check != nil {
		s.check(w)
	}
	after := w.census(s.namespaces...)
	return outcome{after.State, after.survivors(before)}, writes
}

// runUntil runs a command up to a cut, and returns once none of its writes is under way. How many
// there are varies a little, since a status that passes quickly is not written.
func (w *world) runUntil(c cut, command []string) (result keelsontest.Result, writes int) {
	var mu sync.Mutex
	var underWay sync.WaitGroup
	started := make(chan *keelsontest.Process, 1)
	w.intercept(func(response http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !detour.IsWrite(r) || (r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/leases/")) {
			forward.ServeHTTP(response, r) // Renewals come by the clock.
			return
		}
		mu.Lock()
		writes++
		n := writes
		underWay.Add(1)
		mu.Unlock()
		defer underWay.Done()
		// A write that has been sent takes effect whatever becomes of its sender.
		r = r.WithContext(context.WithoutCancel(r.Context()))
		switch {
		case c.n == 0 || n < c.n:
			forward.ServeHTTP(response, r)
			return
		case n == c.n && c.after:
			forward.ServeHTTP(httptest.NewRecorder(), r)
		}
		process := <-started
		started <- process
		process.Kill()
	})
	defer w.intercept(nil)
	process := w.Start(command...)
	started <- process
	result = process.Wait()
	mu.Lock()
	defer mu.Unlock()
	underWay.Wait()
	return result, writes
}
