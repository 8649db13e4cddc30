package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/explain"
)

func newGraphCommand(c *connection) *cobra.Command {
	var input files
	var output format
	var noCharts bool
	cmd := &cobra.Command{
		Use:   "graph [-f PATH...]",
		Short: "Show the add-ons' dependencies, with reasons",
		Long: `Graph shows the cluster's add-ons and their states, or with -f those of the manifests, without a cluster.
If the manifests have errors, it shows the rest and exits with 1.`,
		Example: `  keelson graph
  keelson graph -f addons/ -o mermaid
  keelson graph -f clusters/staging --no-charts
  keelson graph -o dot | dot -Tsvg > addons.svg`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			diagram, err := drawDiagram(cmd, c, &input, noCharts)
			if diagram == nil {
				return err
			}
			printer := map[format]func(io.Writer, explain.Diagram){"": printTree, "dot": printDOT, "mermaid": printMermaid}[output]
			return errors.Join(output.print(cmd.OutOrStdout(), diagram, func(w io.Writer) { printer(w, *diagram) }), err)
		},
	}
	input.registerChecks(cmd)
	morePaths := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(input.paths) == 0 {
			return cobra.NoArgs(cmd, args)
		}
		return morePaths(cmd, args)
	}
	output.register(cmd, "dot", "mermaid")
	cmd.Flags().BoolVar(&noCharts, "no-charts", false, "with -f, omit dependencies found by rendering charts; needs no network")
	return cmd
}

// drawDiagram returns a diagram also beside the errors of manifests.
func drawDiagram(cmd *cobra.Command, c *connection, input *files, noCharts bool) (*explain.Diagram, error) {
	if len(input.paths) == 0 {
		_, snapshot, err := c.snapshot(cmd)
		if err != nil {
			return nil, err
		}
		return new(explain.Of(snapshot).Diagram()), nil
	}
	s := newLocalSession(cmd, input.settings)
	options, err := input.options(cmd, c, s)
	if err != nil {
		return nil, err
	}
	options.NoCharts, options.Offline = noCharts, noCharts
	folder, err := s.Check(cmd.Context(), options)
	if folder == nil {
		return nil, err
	}
	return new(explain.Draw(folder.Graph)), err
}

// printTree puts under each node what it comes after. A node is unfolded only the first time.
func printTree(w io.Writer, diagram explain.Diagram) {
	nodes, below, reached := map[string]explain.Node{}, map[string][]explain.Edge{}, map[string]bool{}
	for _, node := range diagram.Nodes {
		nodes[node.ID] = node
	}
	for _, edge := range diagram.Edges {
		below[edge.From], reached[edge.To] = append(below[edge.From], edge), true
	}
	unfolded := map[string]bool{}
	var visit func(id, branch, indent, reason string)
	visit = func(id, branch, indent, reason string) {
		name := printable(nodes[id].String())
		if unfolded[id] && len(below[id]) > 0 {
			name += " (see above)"
		}
		cells := slices.DeleteFunc([]string{branch + name, stateOf(nodes[id])}, func(cell string) bool { return cell == "" })
		fmt.Fprintln(w, strings.Join(append(cells, printable(cmp.Or(reason, "-"))), "\t"))
		if unfolded[id] {
			return
		}
		unfolded[id] = true
		for i, edge := range below[id] {
			if i < len(below[id])-1 {
				visit(edge.To, indent+"├─ ", indent+"│  ", edge.Reason)
			} else {
				visit(edge.To, indent+"└─ ", indent+"   ", edge.Reason)
			}
		}
	}
	// The second round finds what only a cycle leads to.
	for _, onlyRoots := range []bool{true, false} {
		for _, node := range diagram.Nodes {
			if !unfolded[node.ID] && (!onlyRoots || !reached[node.ID]) {
				visit(node.ID, "", "", "")
			}
		}
	}
}

func labelOf(node explain.Node) []string {
	return []string{node.Key(), strings.TrimSuffix(node.Kind+", "+stateOf(node), ", ")}
}

// printDOT and printMermaid draw each arrow in the direction of time, from what comes first.
func printDOT(w io.Writer, diagram explain.Diagram) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	quote := func(lines ...string) string {
		for i, line := range lines {
			lines[i] = escape.Replace(printable(line))
		}
		return `"` + strings.Join(lines, `\n`) + `"`
	}
	fmt.Fprintln(w, "digraph keelson {\n  rankdir=LR\n  node [shape=box]")
	for _, node := range diagram.Nodes {
		style := map[bool]string{true: "rounded", false: "solid"}[node.Addon]
		fmt.Fprintf(w, "  %s [label=%s, style=%s]\n", quote(node.ID), quote(labelOf(node)...), style)
	}
	for _, edge := range diagram.Edges {
		style := map[bool]string{true: "dashed", false: "solid"}[edge.Member]
		fmt.Fprintf(w, "  %s -> %s [label=%s, style=%s]\n", quote(edge.To), quote(edge.From), quote(edge.Reason), style)
	}
	fmt.Fprintln(w, "}")
}

func printMermaid(w io.Writer, diagram explain.Diagram) {
	escape := strings.NewReplacer("#", "#35;", `"`, "#34;", "&", "#38;", "<", "#60;", ">", "#62;", "`", "#96;", "|", "#124;")
	quote := func(lines ...string) string {
		for i, line := range lines {
			lines[i] = escape.Replace(printable(line))
		}
		return `"` + strings.Join(lines, "<br>") + `"`
	}
	fmt.Fprintln(w, "flowchart LR")
	numbers := map[string]int{}
	for i, node := range diagram.Nodes {
		numbers[node.ID] = i
		fmt.Fprintf(w, map[bool]string{true: "  n%d(%s)\n", false: "  n%d[%s]\n"}[node.Addon], i, quote(labelOf(node)...))
	}
	for _, edge := range diagram.Edges {
		arrow := map[bool]string{true: "-.->", false: "-->"}[edge.Member]
		fmt.Fprintf(w, "  n%d %s|%s| n%d\n", numbers[edge.To], arrow, quote(edge.Reason), numbers[edge.From])
	}
}

func stateOf(node explain.Node) string {
	if node.Account == nil {
		return ""
	}
	return string(node.State)
}
