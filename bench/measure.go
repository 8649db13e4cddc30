package main

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/detour"
)

//go:embed chart
var chartFiles embed.FS

// result is the cost of one scenario with one tool.
type result struct {
	scenario   scenario
	tool       string
	kubernetes string
	usage
}

// usage covers a tool's whole process tree, and leaves out the cluster's own work.
type usage struct {
	wall, cpu time.Duration
	// peakMemory is in bytes, and 0 where it cannot be measured.
	peakMemory       uint64
	requests, writes int
	// leaseWrites are among the writes.
	leaseWrites int
}

func measure(ctx context.Context, s scenario, t tool) (result, error) {
	r, err := newRunner(ctx, s, t)
	if err != nil {
		return result{}, err
	}
	defer r.close()
	if len(s.before) > 0 {
		if _, err := r.apply(ctx, s.before); err != nil {
			return result{}, fmt.Errorf("setting up: %w", err)
		}
	}
	if s.plan {
		r.tool.command = t.plan
	}
	used, err := r.apply(ctx, s.after)
	return r.result(s, used), err
}

// runner runs one tool on a cluster of its own.
type runner struct {
	cluster *sandbox.Cluster
	tool    tool
	// dir holds the tool's input; home stands in for the user's caches, plugins and settings.
	dir, home  string
	kubeconfig string
	// resident is set for a tool that keeps running.
	resident *resident
	closers  []func()
}

func newRunner(ctx context.Context, s scenario, t tool) (r runner, err error) {
	scratch, err := os.MkdirTemp("", "keelson-bench-")
	if err != nil {
		return r, err
	}
	r = runner{tool: t, dir: filepath.Join(scratch, "addons"), home: filepath.Join(scratch, "home")}
	r.closers = append(r.closers, func() { os.RemoveAll(scratch) })
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	if err := errors.Join(os.CopyFS(r.dir, chartFiles), writeCRDs(filepath.Join(r.dir, "chart", "crds"), s.crds)); err != nil {
		return r, err
	}
	cluster, err := sandbox.Start(ctx, sandbox.Options{Nodes: sandbox.DefaultNodes, Audit: true, Progress: os.Stderr})
	if err != nil {
		return r, err
	}
	r.cluster, r.kubeconfig, r.closers = cluster, cluster.Kubeconfig, append(r.closers, func() { _ = cluster.Stop() })
	if s.latency > 0 {
		r.kubeconfig = filepath.Join(scratch, "kubeconfig")
		proxy, err := detour.Start(cluster.Config, r.kubeconfig)
		if err != nil {
			return r, err
		}
		r.closers = append(r.closers, proxy.Close)
		proxy.Intercept(func(w http.ResponseWriter, request *http.Request, forward http.Handler) {
			time.Sleep(s.latency)
			forward.ServeHTTP(w, request)
		})
	}
	if t.start != nil {
		if r.resident, err = t.start(ctx, r); err == nil {
			r.closers = append(r.closers, r.resident.stop)
		}
	}
	return r, err
}

func (r runner) close() {
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
}

func (r runner) result(s scenario, used usage) result {
	return result{scenario: s, tool: r.tool.name, kubernetes: r.cluster.Version, usage: used}
}

// apply brings the cluster to these releases, and checks that the tool really did.
func (r runner) apply(ctx context.Context, releases []release) (used usage, err error) {
	if err := r.tool.declare(r.dir, releases); err != nil {
		return used, err
	}
	if r.resident != nil {
		used, err = r.resident.during(ctx, r.resident.work)
	} else {
		used, err = audited(r.cluster, func() (usage, error) { return r.runTool(ctx) })
	}
	if err != nil {
		return used, err
	}
	return used, verify(ctx, asBench(r.cluster.Config), releases)
}

// benchAgent marks the requests that are the benchmark's own.
const benchAgent = "observer"

func asBench(config *rest.Config) *rest.Config {
	config = unthrottled(config)
	config.UserAgent = benchAgent
	return config
}

// audited adds to a measurement the requests that were made during it.
func audited(cluster *sandbox.Cluster, work func() (usage, error)) (usage, error) {
	_, mark, err := sandbox.ReadAuditLog(cluster.AuditLog, 0)
	if err != nil {
		return usage{}, err
	}
	used, err := work()
	requests, _, auditErr := sandbox.ReadAuditLog(cluster.AuditLog, mark)
	for _, request := range requests {
		if request.UserAgent == benchAgent {
			continue
		}
		used.requests++
		if request.IsWrite() {
			used.writes++
			if request.Resource == "leases" {
				used.leaseWrites++
			}
		}
	}
	return used, errors.Join(err, auditErr)
}

func (r runner) runTool(ctx context.Context) (usage, error) {
	cmd := r.cluster.Command(r.tool.command[0], r.tool.command[1:]...)
	cmd.Dir = r.dir
	cmd.Env = append(cmd.Env, "KUBECONFIG="+r.kubeconfig, "XDG_CACHE_HOME="+r.home, "XDG_CONFIG_HOME="+r.home, "XDG_DATA_HOME="+r.home)
	used, _, err := timed(ctx, cmd)
	return used, err
}

// timed runs a command, and also returns its standard output.
func timed(ctx context.Context, cmd *exec.Cmd) (usage, []byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return usage{}, nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()
	peakMemory := watchMemory(cmd.Process.Pid)
	err := cmd.Wait()
	wall, state := time.Since(start), cmd.ProcessState
	used := usage{wall: wall, cpu: state.UserTime() + state.SystemTime(), peakMemory: peakMemory(state)}
	if err != nil {
		return usage{}, nil, fmt.Errorf("%w:\n%s%s", err, &stdout, &stderr)
	}
	return used, stdout.Bytes(), nil
}
