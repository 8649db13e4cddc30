package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/keelson-dev/keelson/internal/sandbox"
)

const (
	hubScenario = "hub"
	// hubQuiet is how long the operator is left running, once all is ready, for a stray write to show.
	hubQuiet = 5 * time.Second
	// hubPatience is how long it may go without a config getting ready.
	hubPatience = 2 * time.Minute
)

// hubScenarios has a hub of each of the sizes, which are separated by commas.
func hubScenarios(sizes string) (scenarios []scenario, err error) {
	for text := range strings.SplitSeq(sizes, ",") {
		clusters, err := strconv.Atoi(text)
		if err != nil || clusters < 1 {
			return nil, fmt.Errorf("-hub: %q is not a number of clusters", text)
		}
		scenarios = append(scenarios, scenario{name: hubScenario, clusters: clusters, own: measureHub})
	}
	return scenarios, nil
}

// measureHub runs the operator on a hub whose clusters have no add-ons yet, and then starts it
// again on the settled hub.
func measureHub(ctx context.Context, s scenario, keelson string) (results []result, err error) {
	cluster, err := sandbox.Start(ctx, sandbox.Options{Nodes: 1, Audit: true, Progress: os.Stderr})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	if err := fillHub(ctx, cluster.Config, s.clusters); err != nil {
		return nil, fmt.Errorf("setting up: %w", err)
	}
	for _, name := range []string{hubScenario, hubScenario + " settled"} {
		used, err := operate(ctx, cluster, keelson, s.clusters)
		if err == nil {
			err = verifyHub(ctx, cluster.Config, s.clusters)
		}
		if err != nil {
			return results, err
		}
		results = append(results, result{scenario: scenario{name: name, clusters: s.clusters}, tool: "keelson", kubernetes: cluster.Version, usage: used})
	}
	if writes := results[1].writes; writes > 0 {
		return results, fmt.Errorf("the settled hub got %d writes", writes)
	}
	return results, nil
}

// operate runs the operator until it has found that many configs ready, which ends the wall time.
func operate(ctx context.Context, cluster *sandbox.Cluster, keelson string, configs int) (used usage, err error) {
	_, mark, err := sandbox.ReadAuditLog(cluster.AuditLog, 0)
	if err != nil {
		return used, err
	}
	cmd := cluster.Command(keelson, "run", "--log-format", "json")
	log, err := cmd.StderrPipe()
	if err != nil {
		return used, err
	}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return used, err
	}
	stop := func() { _ = cmd.Process.Signal(syscall.SIGTERM) }
	defer context.AfterFunc(ctx, stop)()
	peak := make(chan uint64, 1)
	deadline := time.AfterFunc(hubPatience, sync.OnceFunc(func() {
		peak <- residentPeak(cmd.Process.Pid)
		stop()
	}))
	defer deadline.Stop()
	err = followLog(log, configs, func(ready int) {
		deadline.Reset(hubPatience)
		if ready == configs {
			used.wall = time.Since(start)
			deadline.Reset(hubQuiet)
		}
	})
	err = errors.Join(err, cmd.Wait())
	used.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	if len(peak) > 0 {
		used.peakMemory = <-peak
	}
	requests, _, auditErr := sandbox.ReadAuditLog(cluster.AuditLog, mark)
	for _, request := range requests {
		if strings.HasPrefix(request.UserAgent, "keelson") && request.Resource != "leases" {
			used.requests++
			if request.IsWrite() {
				used.writes++
			}
		}
	}
	return used, errors.Join(err, auditErr)
}

// residentPeak asks while the process runs, since the figure at its exit also covers the memory that
// this program had when it started it. It is 0 on other systems than Linux.
func residentPeak(pid int) uint64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus()
	return status.VmHWM
}

// followLog reads the operator's log to its end, and tells of each add-on that is ready for the first time.
func followLog(log io.Reader, want int, progress func(ready int)) error {
	ready, last := map[string]bool{}, ""
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var entry struct{ Msg, Addon string }
		if json.Unmarshal(lines.Bytes(), &entry) != nil || entry.Msg != "Ready" {
			last = lines.Text()
		} else if !ready[entry.Addon] {
			ready[entry.Addon] = true
			progress(len(ready))
		}
	}
	if len(ready) < want {
		return fmt.Errorf("only %d of %d configs got ready; the operator last said: %s", len(ready), want, last)
	}
	return nil
}
