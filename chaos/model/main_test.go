package model_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-dev/keelson/chaos/model"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

var (
	seed      = flag.Uint64("seed", keelsontest.Seed(), "seed of the first history; the next has the next seed")
	histories = flag.Int("histories", 8, "number of histories")
	without   = flag.String("without", "", "leave out the histories whose text matches this regular expression")
	replay    = flag.String("history", "", "run this history, as a failure prints it, in place of generated ones")
	repeat    = flag.Int("repeat", 1, "how often to run each history")
	binary    = flag.String("binary", "", "absolute path of the keelson to test (default: this checkout's)")
	clusters  = flag.Int("clusters", runtime.GOMAXPROCS(0), "number of clusters, each of which runs one history at a time")
	patience  = flag.Duration("patience", time.Minute, "how long one commit may take")
	shrinkFor = flag.Duration("shrink", 3*time.Minute, "how long to shrink the first failure of each check")
	trace     = flag.Bool("trace", false, "with -v, print the writes and the output of every history")
	only      = flag.String("check", "", "report only the failures of this check, such as uid")
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

func TestHistoriesEndAsTheModelSays(t *testing.T) {
	cases, err := chosenCases()
	if err != nil {
		t.Fatal(err)
	}
	runCases(t, cases)
}

// Few generated histories have these shapes, so a sample would miss them.
func TestRareShapesEndAsTheModelSays(t *testing.T) {
	var cases []testCase
	for _, c := range []struct{ name, text string }{
		{"a move to a dependant is reverted midway", "follow: add kust1 top, add kust2 top, depend kust2 kust1, add cm1 kust1, add cm2 kust1, add cm3 kust1 | " +
			"move cm1 kust2, move cm2 kust2, move cm3 kust2, overtake after cm-write 1 | revert"},
		{"a refused move is reverted", "apply: add release1 top, add cm1 top | move cm1 release1, add cm2 release1, set cm2 refused | revert"},
		{"a command overtakes another's write", "apply: add layer1 top, add cm1 layer1 | edit cm1, overtake before write 2 | revert"},
		{"a command overtakes the operator's write", "operator: add layer1 top, add layer2 layer1, add cm1 layer2 | move cm1 layer1, overtake before cm-write 1 | revert"},
		{"a nested set goes with its folder while no operator runs", "follow: add kust1 top, add kust2 kust1, add cm1 kust2, add cm2 top | edit cm2, kill before cm-write 1 | remove kust1"},
		{"a release is killed while it takes an object back", "follow: add release1 top, add release2 top, depend release2 release1, add cm1 release2 | " +
			"move cm1 release1, set release1 post-hook-fails | revert, kill after cm-write 1 | add cm2 top"},
		{"an heir waits for a giver that fails", "follow: add layer1 top, add layer2 top, depend layer1 layer2, add release1 layer2, add cm1 release1 | " +
			"move release1 layer1, add cm2 layer2, set cm2 refused | repair"},
		{"an add-on is renamed with its dependency in a layer", "follow: add layer1 top, add release1 layer1, add kust1 top, depend kust1 release1, add cm1 kust1 | " +
			"rename release1 release2, rename kust1 kust2"},
		{"a chain of releases is renamed in a layer", "apply: add layer1 top, add release1 layer1, add release2 layer1, add release3 layer1, " +
			"depend release2 release1, depend release3 release2, add cm1 release3 | rename release1 release4, rename release2 release5, rename release3 release6"},
		{"a set and one below it drop a dependant and its dependency", "operator: add kust1 top, add release1 kust1, add release2 top, depend release2 release1 | " +
			"remove release2, remove release1"},
		{"a set and its dependency drop a dependant and its dependency", "apply: add layer1 top, add kust1 top, depend kust1 layer1, add cm1 layer1, add cm2 kust1, " +
			"add release1 layer1, add release2 kust1, depend release2 release1 | remove release2, remove release1"},
		{"a move between releases is killed and reverted", "operator-git: add kust1 top, add chart1 top, depend chart1 kust1, add chart2 top, add cm1 kust1, add cm2 chart1, add cm3 chart1 | " +
			"move cm2 chart2, move cm3 chart2, add cm4 chart2, kill after cm-write 3 | revert"},
		{"a later revision finishes a move", "apply: add layer1 top, add chart1 top, add cm1 layer1, add cm2 layer1 | " +
			"move cm2 chart1, kill after cm-write 1 | set chart1 pre-hook-fails | revert"},
		{"a layer quotes its failing heir", "follow: add layer1 top, add layer2 top, depend layer2 layer1, add cm1 layer1, add cm2 layer1 | " +
			"move cm1 layer2, set cm1 refused, add cm3 layer2, set cm3 refused"},
		{"an heir waits for a giver that is being removed", "follow: add release1 top, add kust1 top, set kust1 generated, add cm1 kust1, add cm2 kust1, add cm3 kust1 | " +
			"remove kust1, overtake after cm-write 1 | revert, depend release1 kust1, move cm1 release1, move cm2 release1, move cm3 release1"},
		{"a move comes with the removal of a config", "operator-git: add chart1 top, set chart1 values-object, add chart2 top, add cm1 chart1, add cm2 chart2 | " +
			"move cm1 chart2, unset chart1 values-object"},
	} {
		h, err := model.Parse(c.text)
		if err != nil {
			t.Fatal(err)
		}
		cases = append(cases, testCase{c.name, h})
	}
	runCases(t, cases)
}

// runCases gives each cluster one history at a time, since a cluster has one lease and an operator serves all of it.
func runCases(t *testing.T, cases []testCase) {
	sandboxtest.SkipIfShort(t)
	var started atomic.Int64
	var shrunk sync.Map
	var workers sync.WaitGroup
	for i := range min(*clusters, len(cases)) {
		workers.Go(func() {
			t.Run(fmt.Sprint("cluster ", i+1), func(t *testing.T) {
				w := newWorld(t)
				for n := int(started.Add(1)); n <= len(cases); n = int(started.Add(1)) {
					w.test(cases[n-1], &shrunk)
				}
			})
		})
	}
	workers.Wait()
}

type testCase struct {
	name    string
	history model.History
}

// chosenCases returns the histories that the flags ask for.
func chosenCases() ([]testCase, error) {
	if *replay != "" {
		h, err := model.Parse(*replay)
		return slices.Repeat([]testCase{{"the history", h}}, *repeat), err
	}
	unwanted, err := regexp.Compile(*without)
	if err != nil {
		return nil, err
	}
	var cases []testCase
	for n := range uint64(*histories) {
		if h := model.Generate(*seed + n); *without == "" || !unwanted.MatchString(h.String()) {
			cases = append(cases, testCase{fmt.Sprint("seed ", *seed+n), h})
		}
	}
	return slices.Repeat(cases, *repeat), nil
}

// test runs a history and reports its failures. shrunk holds the checks that have had their turn at shrinking.
func (w *world) test(c testCase, shrunk *sync.Map) {
	name, h, began := c.name, c.history, time.Now()
	result := w.run(h)
	w.T.Logf("%s took %s: %s", name, time.Since(began).Round(10*time.Millisecond), h)
	if *trace {
		w.T.Log(result.trace)
	}
	for _, f := range result.failures {
		if *only != "" && f.check != *only {
			continue
		}
		w.T.Errorf("%s fails the check %s", name, f)
		if _, done := shrunk.LoadOrStore(f.check, true); !done {
			short, last := w.shrink(h, result, f.check)
			w.T.Errorf("%s shrinks to this:\n\ngo test ./chaos/model -run Histories -history '%s'\n\n%s\n\n%s", name, short, last.find(f.check), last.trace)
		}
	}
}

// shrink returns the shortest history found that fails the same check, with its result.
func (w *world) shrink(h model.History, last result, check string) (model.History, result) {
	deadline := time.Now().Add(*shrinkFor)
	short := model.Shrink(h, func(candidate model.History) bool {
		// What a cut interrupts differs from run to run.
		tries := 1
		if slices.ContainsFunc(candidate.Steps, func(step model.Step) bool { return step.Cut != (model.Cut{}) }) {
			tries = 3
		}
		for ; tries > 0 && time.Now().Before(deadline); tries-- {
			if got := w.run(candidate); got.find(check) != nil {
				last = got
				return true
			}
		}
		return false
	})
	return short, last
}

// The checks. docs/internals/reliability.md says what each one holds.
const (
	checkUID      = "uid"
	checkObjects  = "objects"
	checkMarks    = "marks"
	checkLeftover = "leftover"
	checkReady    = "ready"
	checkExit     = "exit"
	checkStill    = "stillness"
	checkPlan     = "plan"
	checkCrash    = "crash"
)

// A failure is one check that does not hold.
type failure struct{ check, message string }

func failf(check, format string, args ...any) *failure {
	return &failure{check, fmt.Sprintf(format, args...)}
}

func (f *failure) String() string { return f.check + ": " + f.message }

// A result is how a history went.
type result struct {
	failures []*failure
	// trace has the commits, the writes and the output of each process.
	trace string
}

func (r result) find(check string) *failure {
	if at := slices.IndexFunc(r.failures, func(f *failure) bool { return f.check == check }); at >= 0 {
		return r.failures[at]
	}
	return nil
}
