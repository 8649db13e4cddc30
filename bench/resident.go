package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/keelson-dev/keelson/internal/sandbox"
)

// patience is how long any one wait for controllers may take.
const patience = 10 * time.Minute

// resident is a set of controllers that keep running, and are measured while they do some work.
type resident struct {
	cluster *sandbox.Cluster
	// work, for a tool, has the controllers bring the cluster to the tool's file.
	work    func(context.Context) error
	pids    []int
	closers []func()
}

func (r *resident) adopt(cmd *exec.Cmd) {
	r.pids = append(r.pids, cmd.Process.Pid)
	r.closers = append(r.closers, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // One that has ended has failed a wait already.
		_ = cmd.Wait()
	})
}

func (r *resident) stop() {
	for _, closer := range r.closers {
		closer()
	}
}

// startOperator returns once `keelson run` serves.
func startOperator(cluster *sandbox.Cluster, keelson, cache string) (*resident, error) {
	cmd := cluster.Command(keelson, "run")
	cmd.Env = append(cmd.Env, "KEELSON_CACHE_DIR="+cache)
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	last := ""
	for lines := bufio.NewScanner(log); !strings.Contains(last, "msg=serving"); last = lines.Text() {
		if !lines.Scan() {
			return nil, errors.Join(fmt.Errorf("the operator ended with: %s", last), cmd.Wait())
		}
	}
	go io.Copy(io.Discard, log) //nolint:errcheck // It ends with the process.
	operator := &resident{cluster: cluster}
	operator.adopt(cmd)
	return operator, nil
}

// during measures the controllers while work runs. The memory is their peak since they started.
// Other systems than Linux tell neither that nor the CPU time.
func (r *resident) during(ctx context.Context, work func(context.Context) error) (usage, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return audited(r.cluster, func() (used usage, err error) {
		cpu, start := r.cpu(), time.Now()
		err = work(ctx)
		used.wall, used.cpu = time.Since(start), r.cpu()-cpu
		for _, pid := range r.pids {
			used.peakMemory += residentPeak(pid)
		}
		return used, err
	})
}

func (r *resident) cpu() (total time.Duration) {
	for _, pid := range r.pids {
		if process, err := procfs.NewProc(pid); err == nil {
			stat, _ := process.Stat()
			total += time.Duration(stat.CPUTime() * float64(time.Second))
		}
	}
	return total
}

// awaitEach waits until so many objects have been seen to be done.
func awaitEach(ctx context.Context, client dynamic.ResourceInterface, want int, isDone func(*unstructured.Unstructured) bool) error {
	done := map[string]bool{}
	for ctx.Err() == nil { // The server ends a watch that falls behind.
		changes, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return err
		}
		for change := range changes.ResultChan() {
			if u, ok := change.Object.(*unstructured.Unstructured); ok && isDone(u) {
				done[u.GetName()] = true
			}
			if len(done) == want {
				changes.Stop()
				return nil
			}
		}
	}
	return fmt.Errorf("only %d of %d got there: %w", len(done), want, ctx.Err())
}
