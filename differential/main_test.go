package differential_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

var (
	pairs = flag.Int("pairs", 12, "the number of pairs that each test generates")
	seed  = flag.Uint64("seed", keelsontest.Seed(), "the seed of the first pair; each further pair takes the next number")
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const (
	// parallelPairs is the number of pairs under way at once.
	parallelPairs = 4
	// pairsPerCluster keeps the CRDs few, which helm and kubectl read at each run.
	pairsPerCluster = 30
)

// comparison tests one pair. It returns false if nothing was compared, because the other program failed.
type comparison func(t *testing.T, cluster *sandboxtest.Cluster, random *rand.Rand) (compared bool)

// eachPair runs a subtest for each seed, on a cluster with an operator.
func eachPair(t *testing.T, compare comparison) {
	var compared atomic.Int64
	for first := 0; first < *pairs; first += pairsPerCluster {
		t.Run(fmt.Sprint("cluster=", first/pairsPerCluster+1), func(t *testing.T) {
			cluster := sandboxtest.New(t)
			keelsontest.On(t, cluster).Operator()
			playHooks(t, cluster)
			var group errgroup.Group
			group.SetLimit(parallelPairs)
			for i := first; i < min(first+pairsPerCluster, *pairs); i++ {
				group.Go(func() error {
					t.Run(fmt.Sprint("seed=", *seed+uint64(i)), func(t *testing.T) {
						if compare(t, cluster, rand.New(rand.NewPCG(*seed+uint64(i), 0))) {
							compared.Add(1)
						}
					})
					return nil
				})
			}
			_ = group.Wait() // The pairs report through t.
		})
	}
	t.Logf("%d of %d pairs were compared", compared.Load(), *pairs)
	if *pairs >= 10 && compared.Load() < int64(*pairs/4) {
		t.Errorf("too few pairs were compared")
	}
}

func needPrograms(t *testing.T, names ...string) {
	sandboxtest.SkipIfShort(t)
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("needs %s on PATH", name)
		}
	}
}

// run runs a program in the Env's folder. Its error has the output.
func run(e *keelsontest.Env, program string, args ...string) error {
	cmd := exec.CommandContext(e.T.Context(), program)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, e.Expand(arg))
	}
	cmd.Dir, cmd.Env = e.Dir, slices.Concat(os.Environ(), e.Vars, []string{"KUBECACHEDIR=" + e.Dir + ".cache"})
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
