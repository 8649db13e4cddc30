package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"slices"
	"text/tabwriter"
)

// report prints a Markdown table that also reads well in a terminal. A scenario's first tool is its baseline.
func report(out io.Writer, results []result) {
	if len(results) == 0 {
		return
	}
	kubernetes := "not used"
	for _, r := range slices.Backward(results) {
		kubernetes = cmp.Or(r.kubernetes, kubernetes)
	}
	fmt.Fprintf(out, "\nKubernetes %s on %s/%s with %d CPUs, which the tools share with the cluster.\n\n",
		kubernetes, runtime.GOOS, runtime.GOARCH, runtime.NumCPU())

	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	defer table.Flush()
	row := func(cells ...string) {
		for _, cell := range cells {
			fmt.Fprintf(table, "| %s\t", cell)
		}
		fmt.Fprintln(table, "|")
	}
	row("Scenario", "Tool", "Wall", "Ratio", "CPU", "Peak memory", "Requests/release", "Writes/release")
	row("---", "---", "---", "---", "---", "---", "---", "---")

	var baseline result
	for _, r := range results {
		if r.scenario.String() != baseline.scenario.String() {
			baseline = r
		}
		memory := "n/a"
		if r.peakMemory > 0 {
			memory = fmt.Sprintf("%d MiB", r.peakMemory>>20)
		}
		releases := float64(r.scenario.size())
		row(r.scenario.String(), r.tool,
			fmt.Sprintf("%.3f s", r.wall.Seconds()),
			fmt.Sprintf("%.1fx", r.wall.Seconds()/baseline.wall.Seconds()),
			fmt.Sprintf("%.2f s", r.cpu.Seconds()),
			memory,
			fmt.Sprintf("%.1f", float64(r.requests)/releases),
			fmt.Sprintf("%.2f", float64(r.writes)/releases),
		)
	}
}
