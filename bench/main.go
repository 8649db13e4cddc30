// Bench measures Keelson beside its peers on sandboxes, and prints a Markdown table. Run it with `make bench`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	if slices.Equal(os.Args[1:], []string{floorCommand}) {
		return runFloor(context.Background())
	}
	var (
		scenarioNames = flag.String("scenarios", "", "scenarios to run, separated by commas (default all)")
		toolNames     = flag.String("tools", "", "tools to run, separated by commas (default all that are installed)")
		size          = flag.Int("size", 100, "number of independent releases")
		chainLength   = flag.Int("chain", 10, "number of releases in the chain")
		hubSizes      = flag.String("hub", "350,3500", "numbers of managed clusters on the hub, separated by commas")
		crowd         = flag.Int("crowd", 20000, "number of unrelated Secrets and pods in the crowded cluster")
		flux          = flag.String("flux", "", "absolute path of a folder with Flux's source-controller and helm-controller, and their CRDs as .yaml files")
		concurrency   = flag.Int("concurrency", 4*runtime.NumCPU(), "helm processes that helmfile may run at once; 0 is unlimited")
		keelson       = flag.String("keelson", "bin/keelson", "path of the keelson program")
	)
	flag.Parse()
	if *size < 1 || *chainLength < 1 {
		return errors.New("-size and -chain must be at least 1")
	}
	keelsonPath, err := filepath.Abs(*keelson)
	if err != nil {
		return err
	}
	hubs, err := hubScenarios(*hubSizes)
	if err != nil {
		return err
	}
	scenarios, err := pick(slices.Concat(allScenarios(*size, *chainLength), steadyScenarios(*size, *crowd), layerScenarios(*size, *chainLength), diffScenarios(), hubs), *scenarioNames, func(s scenario) string { return s.name })
	if err != nil {
		return err
	}
	tools, err := pick(allTools(keelsonPath, *flux, *concurrency), *toolNames, tool.String)
	if err != nil {
		return err
	}
	if *toolNames == "" {
		tools = withoutMissingRivals(tools)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var results []result
	defer func() { report(os.Stdout, results) }() // A failure does not waste the minutes before it.
	for _, s := range scenarios {
		if s.own != nil {
			fmt.Fprintf(os.Stderr, "Running %s\n", s)
			both, err := s.own(ctx, s, keelsonPath)
			results = append(results, both...)
			if err != nil {
				return fmt.Errorf("%s: %w", s, err)
			}
			continue
		}
		for _, t := range tools {
			if !t.suits(s) {
				continue
			}
			fmt.Fprintf(os.Stderr, "Running %s with %s\n", s, t)
			r, err := measure(ctx, s, t)
			if err != nil {
				return fmt.Errorf("%s with %s: %w", s, t, err)
			}
			results = append(results, r)
		}
	}
	return nil
}

// pick keeps the items named in a list, in their own order. An empty list keeps them all.
func pick[T any](items []T, list string, nameOf func(T) string) ([]T, error) {
	if list == "" {
		return items, nil
	}
	var known []string
	for _, item := range items {
		known = append(known, nameOf(item))
	}
	wanted := strings.Split(list, ",")
	for _, name := range wanted {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(slices.Compact(known), ", "))
		}
	}
	return slices.DeleteFunc(items, func(item T) bool { return !slices.Contains(wanted, nameOf(item)) }), nil
}

func withoutMissingRivals(tools []tool) []tool {
	kept := []tool{tools[0]}
	for _, t := range tools[1:] {
		if t.start == nil && !onPath(t.command[0]) {
			fmt.Fprintf(os.Stderr, "%s is not on PATH, so Keelson is measured without it.\n", t)
			continue
		}
		kept = append(kept, t)
	}
	return kept
}

func onPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
